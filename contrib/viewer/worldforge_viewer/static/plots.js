// The charts that stand still: paired differences, curves, an agreement, and a suite's own figures.

import { across, aligned, chart, colour, line, padded, short, tone, up } from "./charts.js";

function onClick(plot, linkAt) {
  plot.over.classList.add("clickable");
  plot.over.addEventListener("click", (event) => {
    const link = linkAt(plot.posToIdx(event.offsetX), plot.posToVal(event.offsetY, "y"));
    if (link) location.assign(link);
  });
}

function pairs(figure, { points, higherIsBetter }) {
  const ranks = points.map((_, rank) => rank);
  const only = (sign) => points.map(({ y }) => (Math.sign(y) === sign ? y : null));
  const better = higherIsBetter ? 1 : -1;
  const bars = (label, name) => ({
    ...line(label, 0, { stroke: () => tone(name), fill: () => tone(name), width: 0 }),
    paths: uPlot.paths.bars({ size: [0.8, 24] }),
    points: { show: false },
  });
  const dots = { show: true, size: 4, fill: () => tone("soft") };
  const plot = chart(figure, [ranks, only(-better), only(0), only(better)], {
    height: 220,
    series: [
      { label: "start", value: (_, rank) => points[rank]?.label ?? "–" },
      bars("worse", "failed"),
      line("level", 0, { stroke: () => tone("soft"), paths: () => null, points: dots }),
      bars("better", "passed"),
    ],
    axes: [{ show: false }, up()],
    padding: [8, 8, 8, 0],
    scales: {
      x: { range: [-0.5, points.length - 0.5] },
      y: { range: (_, low, high) => padded(Math.min(low, 0), Math.max(high, 0)) },
    },
  });
  onClick(plot, (rank) => points[rank].link);
}

// Label each place that has points, unless its label would cover the one before.
function labelsThatFit(plot, ticks) {
  let free = -Infinity;
  return ticks.map(([place, text]) => {
    const [middle, half] = [plot.valToPos(place, "x"), 3.5 * text.length + 2];
    if (middle - half < free) return null;
    free = middle + half;
    return text;
  });
}

function curves(figure, { x, y, ticks, curves }) {
  const sorted = curves.map(([, points]) => points.toSorted((a, b) => a.x - b.x));
  const parts = sorted.flatMap((points) =>
    ["y", "low", "high"].map((part) => points.map((point) => [point.x, point[part]])),
  );
  const data = aligned(parts);
  const name = (place) => ticks.find(([own]) => own === place)?.[1] ?? "–";
  const edge = { class: "unlisted", width: 0, points: { show: false } };
  const plot = chart(figure, data, {
    height: 340,
    scales: { x: { range: padded(ticks[0][0], ticks.at(-1)[0]) } },
    series: [
      { label: x, value: (_, place) => name(place) },
      ...curves.flatMap(([label], index) => [
        line(label, index, { width: 2, points: { show: true, size: 7, fill: () => colour(index) } }),
        edge,
        edge,
      ]),
    ],
    bands: curves.map((_, index) => ({
      series: [3 * index + 3, 3 * index + 2],
      fill: () => `${colour(index)}26`,
    })),
    axes: [
      across({
        label: x,
        splits: () => ticks.map(([place]) => place),
        values: (plot) => labelsThatFit(plot, ticks),
      }),
      up({ label: y }),
    ],
  });
  onClick(plot, (column, height) => {
    const there = sorted.flat().filter((point) => point.x === data[0][column]);
    return there.sort((a, b) => Math.abs(a.y - height) - Math.abs(b.y - height))[0]?.link;
  });
}

// Both axes have one range, so a perfect model has its points on the diagonal. Each is a link.
function agreement(figure, { metric, points }) {
  const ends = (point, side) => point[`${side}_interval`] ?? [point[side], point[side]];
  const all = points.flatMap((point) => [...ends(point, "real"), ...ends(point, "imagined")]);
  const range = padded(Math.min(...all), Math.max(...all));
  const bars = (plot) => {
    const at = (x, y) => [plot.valToPos(x, "x", true), plot.valToPos(y, "y", true)];
    const path = new Path2D();
    for (const point of points) {
      const across = ends(point, "real").map((x) => at(x, point.imagined));
      for (const [from, to] of [across, ends(point, "imagined").map((y) => at(point.real, y))]) {
        path.moveTo(...from);
        path.lineTo(...to);
      }
    }
    return { stroke: path };
  };
  const plain = { points: { show: false } };
  const plot = chart(figure, [range, range, range], {
    height: 360,
    series: [
      {},
      line("equal", 0, { ...plain, stroke: () => tone("soft"), dash: [4, 4] }),
      line("intervals", 0, { ...plain, paths: bars }),
    ],
    scales: { x: { range }, y: { range } },
    axes: [up({ size: 22, label: `real ${metric}` }), up({ label: `imagined ${metric}` })],
    legend: { show: false },
    cursor: { show: false },
  });
  const share = (value) => (100 * (value - range[0])) / (range[1] - range[0]);
  for (const { policy, real, imagined, link } of points) {
    const properties = { className: "point", href: link, textContent: policy };
    const { style } = plot.over.appendChild(Object.assign(document.createElement("a"), properties));
    Object.assign(style, { left: `${share(real)}%`, top: `${100 - share(imagined)}%` });
  }
}

// A suite's points come in any order, as those of a path on a map do.
function attached(figure, { x, y, style, series }) {
  const paths = (plot, index) => {
    const path = new Path2D();
    for (const point of series[index - 1].points) {
      const [left, top] = [plot.valToPos(point[0], "x", true), plot.valToPos(point[1], "y", true)];
      if (style === "points" || series[index - 1].points.length === 1) {
        path.moveTo(left + 3, top);
        path.arc(left, top, 3, 0, 2 * Math.PI);
      } else path.lineTo(left, top);
    }
    return { stroke: path };
  };
  const columns = series.map(({ points }) => [0, 1].map((side) => points.map((p) => p[side])));
  const range = (_, low, high) => padded(low, high);
  chart(figure, [null, ...columns], {
    mode: 2,
    height: style === "map" ? 280 : 170,
    series: [{}, ...series.map(({ label }, index) => line(label, index, { paths }))],
    scales: { x: { range }, y: { range } },
    axes: [across({ label: x || null, values: (_, ticks) => ticks.map(short) }), up({ label: y || null })],
    legend: { live: false },
    cursor: { show: false },
  });
}

function drawAll() {
  for (const [name, draw] of Object.entries({ pairs, curves, agreement, figure: attached })) {
    for (const figure of document.querySelectorAll(`[data-${name}]:not(:has(.uplot))`)) {
      draw(figure, JSON.parse(figure.dataset[name]));
    }
  }
}

addEventListener("swapped", drawAll);
drawAll();
