// uPlot in the page's colours, as wide as its container.

const COLOURS = 8;

export const tone = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
export const colour = (index) => tone(`series-${index % COLOURS}`);

export function short(number) {
  if (number == null) return "–";
  const size = Math.abs(number);
  if (size && (size < 1e-3 || size >= 1e7)) return number.toExponential(1);
  return String(size >= 1000 ? Math.round(number) : Number(number.toPrecision(3)));
}

export function line(label, index, more = {}) {
  const value = (_, number) => short(number);
  const paint = () => colour(index);
  return { label, value, stroke: paint, width: 1.5, points: { size: 4, fill: paint }, ...more };
}

export function axis(more = {}) {
  return {
    stroke: () => tone("soft"),
    grid: { stroke: () => tone("line"), width: 1 },
    ticks: { show: false },
    font: "11px system-ui",
    labelFont: "12px system-ui",
    labelSize: 18,
    gap: 3,
    ...more,
  };
}

export const WHOLE_NUMBERS = [0, 1, 2, 3, 4, 5, 6].flatMap((power) =>
  [1, 2, 5].map((digit) => digit * 10 ** power),
);

export function across(more = {}) {
  return axis({ size: 22, ...more });
}

export function up(more = {}) {
  const values = (_, ticks) => ticks.map((tick) => String(Number(tick.toPrecision(6))));
  return axis({ size: 50, space: 26, values, ...more });
}

export function chart(figure, data, options) {
  const holder = figure.appendChild(document.createElement("div"));
  const plot = new uPlot(
    {
      width: holder.clientWidth,
      height: 150,
      padding: [8, 12, 0, 0],
      axes: [across(), up()],
      ...options,
      scales: { ...options.scales, x: { time: false, ...options.scales?.x } },
      cursor: { y: false, drag: { x: false }, ...options.cursor },
    },
    data,
    holder,
  );
  new ResizeObserver(() => {
    if (holder.clientWidth && holder.clientWidth !== plot.width) {
      plot.setSize({ width: holder.clientWidth, height: plot.height });
    }
  }).observe(holder);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw());
  return plot;
}

// Series of [x, y] points, on one axis that has every x.
export function aligned(series) {
  const tables = series.map((points) => [points.map(([x]) => x), points.map(([, y]) => y)]);
  return uPlot.join(tables);
}
