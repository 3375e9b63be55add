// A chart on the player's time line. Its legend has the values of the playhead's step, or none.

import { COLOURS, WHOLE_NUMBERS, across, chart, colour, line, padded, short, up } from "./charts.js";

// Larger numbers would overflow the chart's arithmetic.
const FARTHEST = 1e150;

// Tracks of one title share their scale, so that two episodes can be compared by eye.
const byTitle = new Map();

// The server names a number that is not finite. The legend shows the name, and the line has a gap.
const drawable = (value) =>
  typeof value === "number" ? Math.max(-FARTHEST, Math.min(value, FARTHEST)) : null;

const append = (parent, tag, properties) =>
  parent.appendChild(Object.assign(document.createElement(tag), properties));

// A value without a neighbour has no line, so it gets a dot.
function lonely(plot, series) {
  const column = plot.data[series];
  const isLonely = (step) => column[step] != null && column[step - 1] == null && column[step + 1] == null;
  return [...column.keys()].filter(isLonely);
}

export class Track {
  #plot;
  #steps;
  #values;
  #plans;
  #plan;
  #playhead;
  #readouts;

  constructor(container, { title, steps, lines, is_held: isHeld, plans }, mark, player) {
    const figure = append(container, "figure", { className: "card" });
    append(figure, "figcaption", { textContent: title });
    this.#steps = Array.from({ length: Math.max(player.last, 1) + 1 }, (_, step) => step);
    this.#plans = plans;
    const columns = lines.map(([, values]) => values);
    const numbers = [...columns, ...plans.flatMap(([, plan]) => plan)].flat().map(drawable);
    this.extent = numbers.reduce(
      ([low, high], number) => (number === null ? [low, high] : [Math.min(low, number), Math.max(high, number)]),
      [Infinity, -Infinity],
    );
    const peers = byTitle.get(title) ?? [];
    peers.push(this);
    byTitle.set(title, peers);
    const shared = (end, choose) => choose(...peers.map((track) => track.extent[end]));
    const series = lines.map(([label], index) =>
      line(label, index, {
        points: { show: true, size: 5, fill: () => colour(index), filter: lonely },
        ...(isHeld && { paths: uPlot.paths.stepped({ align: 1 }) }),
        ...(/^(predicted|policy)/.test(label) && { dash: [6, 4] }),
      }),
    );
    this.#plot = chart(figure, this.#spread(columns, (index) => steps[index]), {
      height: 130,
      series: [{}, ...series],
      scales: {
        x: { range: [0, this.#steps.at(-1)] },
        y: { range: () => padded(shared(0, Math.min), shared(1, Math.max)) },
      },
      axes: [across({ incrs: WHOLE_NUMBERS }), up()],
      // The legend follows the playhead alone, so that a page never mixes the values of two steps.
      cursor: { show: false },
      legend: { show: false },
    });
    const { over } = this.#plot;
    if (mark !== null) this.#place(append(over, "div", { className: "mark" }), mark);
    this.#playhead = append(over, "div", { className: "playhead" });
    over.classList.add("clickable");
    over.addEventListener("click", ({ offsetX }) => player.seek(this.#plot.posToVal(offsetX, "x")));
    this.#readouts = this.#legend(figure, series);
    for (const peer of peers) peer.#plot.setData(peer.#plot.data);
  }

  show(step) {
    this.#place(this.#playhead, step);
    const plan = this.#plans.findLast(([madeAt]) => madeAt <= step);
    if (plan !== this.#plan) this.#plot.setData(this.#spread(plan[1], (index) => plan[0] + index));
    this.#plan = plan;
    this.#readouts.forEach((readout, index) => (readout.textContent = short(this.#values[index][step])));
  }

  // A click on an entry hides its line.
  #legend(figure, series) {
    const legend = append(figure, "p", { className: "legend" });
    return series.map(({ label }, index) => {
      const entry = append(legend, "button", { textContent: label, ariaPressed: true });
      entry.style.setProperty("--tone", `var(--series-${index % COLOURS})`);
      entry.addEventListener("click", () => {
        entry.ariaPressed = entry.ariaPressed !== "true";
        this.#plot.setSeries(index + 1, { show: entry.ariaPressed === "true" });
      });
      return append(entry, "b");
    });
  }

  // Give each line a place for every step, so that a step without a value is a gap.
  #spread(columns, stepOf) {
    this.#values = columns.map((values) => {
      const byStep = this.#steps.map(() => null);
      values.forEach((value, index) => stepOf(index) < byStep.length && (byStep[stepOf(index)] = value));
      return byStep;
    });
    return [this.#steps, ...this.#values.map((values) => values.map(drawable))];
  }

  #place(rule, step) {
    rule.style.left = `${(100 * step) / this.#steps.at(-1)}%`;
  }
}
