// A chart on the player's time line. Its legend has the values at the playhead.

import { WHOLE_NUMBERS, across, aligned, chart, line, up } from "./charts.js";

// Tracks of one title share their scale, so that two episodes can be compared by eye.
const byTitle = new Map();

export class Track {
  #plot;
  #title;
  #playhead = document.createElement("div");
  #position = 0;

  constructor(figure, lines, data, timeline) {
    this.#title = figure.querySelector("figcaption").textContent;
    byTitle.set(this.#title, [...(byTitle.get(this.#title) ?? []), this]);
    this.#plot = chart(figure, data, {
      height: 130,
      series: [{ class: "unlisted" }, ...lines],
      scales: {
        x: { range: [0, Math.max(timeline.last, 1)] },
        y: { range: () => uPlot.rangeNum(...this.#sharedExtent(), 0.1, true) },
      },
      axes: [across({ incrs: WHOLE_NUMBERS }), up()],
      cursor: { points: { show: false } },
    });
    const { over } = this.#plot;
    this.#playhead.className = "playhead";
    over.append(this.#playhead);
    over.classList.add("clickable");
    over.addEventListener("click", ({ offsetX }) => timeline.seek(this.#plot.posToVal(offsetX, "x")));
    over.addEventListener("mouseleave", () => this.show(this.#position));
    this.last = Math.max(timeline.last, 1);
    this.#redraw();
  }

  static empty(container, title, labels, timeline) {
    const figure = container.appendChild(document.createElement("figure"));
    figure.className = "card";
    figure.appendChild(document.createElement("figcaption")).textContent = title;
    // An action holds until the next one.
    const paths = title.startsWith("action") ? { paths: uPlot.paths.stepped({ align: 1 }) } : {};
    const lines = labels.map((label, index) => line(label || " ", index, paths));
    return new Track(figure, lines, [[], ...labels.map(() => [])], timeline);
  }

  // A prediction is dashed, in the colour of the truth before it.
  static ofHorizon(figure, timeline) {
    const { series } = JSON.parse(figure.dataset.horizon);
    let shade = -1;
    const lines = series.map(({ label }) =>
      label.startsWith("predicted") && shade >= 0
        ? line(label, shade, { dash: [6, 4], class: "dashed", points: { show: false } })
        : line(label, ++shade),
    );
    return new Track(figure, lines, aligned(series.map(({ points }) => points)), timeline);
  }

  append(rows) {
    this.#plot.setData(this.#plot.data.map((column, at) => column.concat(rows.map((row) => row[at]))));
    this.#redraw();
  }

  show(position) {
    this.#position = position;
    this.#playhead.style.left = `${(100 * position) / this.last}%`;
    const idx = this.#plot.data[0].findLastIndex((step) => step <= position);
    if (idx >= 0) this.#plot.setLegend({ idx });
  }

  #redraw() {
    for (const track of byTitle.get(this.#title)) {
      track.#plot.setData(track.#plot.data);
      // uPlot redraws in a microtask, which clears the legend.
      queueMicrotask(() => track.show(track.#position));
    }
  }

  #sharedExtent() {
    const columns = byTitle.get(this.#title).flatMap((track) => track.#plot?.data.slice(1) ?? []);
    const numbers = columns.flat().filter((number) => number != null);
    if (!numbers.length) return [0, 1];
    return [numbers.reduce((a, b) => Math.min(a, b)), numbers.reduce((a, b) => Math.max(a, b))];
  }
}
