// uPlot in the page's colours, as wide as its container.

export const COLOURS = 8;

export const tone = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
export const colour = (index) => tone(`series-${index % COLOURS}`);

export function short(number) {
  if (typeof number !== "number") return number ?? "–";
  const size = Math.abs(number);
  if (size && (size < 1e-3 || size >= 1e7)) return Number(number.toPrecision(4)).toExponential();
  return String(size >= 1000 ? Math.round(number) : Number(number.toPrecision(4)));
}

// The range of an axis. A constant lies in its middle.
export function padded(low, high) {
  if (!(low <= high) || low === null) return [0, 1];
  const size = Math.max(-low, high);
  const margin = high - low > 1e-12 * size ? (high - low) / 10 : size / 10 || 1;
  return [low - margin, high + margin];
}

function tickLabel(tick) {
  const number = Number(tick.toPrecision(14));
  const size = Math.abs(number);
  return size && (size < 1e-4 || size >= 1e6) ? number.toExponential() : String(number);
}

// Up to about five round values. uPlot's own choice fails far from 1.
function roundValues(_plot, _axis, low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((digit) => (high - low) / (digit * power) <= 5.001);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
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
  const values = (_, ticks) => ticks.map(tickLabel);
  const size = (_, labels) => Math.max(44, ...(labels ?? []).map((text) => 10 + 7 * text.length));
  return axis({ size, values, splits: roundValues, space: 1e-6, ...more });
}

const plots = new Map();
const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const plot = plots.get(target);
    if (plot && target.clientWidth && target.clientWidth !== plot.width) {
      plot.setSize({ width: target.clientWidth, height: plot.height });
    }
  }
});

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const plot of plots.values()) plot.redraw();
});

addEventListener("swapped", () => {
  for (const [holder, plot] of plots) {
    if (holder.isConnected) continue;
    plot.destroy();
    plots.delete(holder);
    resizing.unobserve(holder);
  }
});

export function chart(figure, data, options) {
  const holder = figure.appendChild(document.createElement("div"));
  const y = { range: (_, low, high) => padded(low, high) };
  const plot = new uPlot(
    {
      width: holder.clientWidth,
      height: 150,
      padding: [8, 12, 0, 0],
      axes: [across(), up()],
      ...options,
      scales: { y, ...options.scales, x: { time: false, ...options.scales?.x } },
      cursor: { y: false, drag: { x: false }, ...options.cursor },
    },
    data,
    holder,
  );
  plots.set(holder, plot);
  resizing.observe(holder);
  return plot;
}

// Series of [x, y] points, on one axis that has every x.
export function aligned(series) {
  const tables = series.map((points) => [points.map(([x]) => x), points.map(([, y]) => y)]);
  return uPlot.join(tables);
}
