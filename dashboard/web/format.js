// Each formatter shows a figure that is not known as a dash.
const known = (format) => (value) => (Number.isFinite(value) ? format(value) : "–");

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const brief = (value) => String(Number(value.toPrecision(value < 10 ? 2 : 3)));

export const count = known((n) => {
  if (n >= 10) return n >= 100_000 ? compact.format(n) : Math.round(n).toLocaleString("en");
  return n > 0 && n < 0.01 ? "<0.01" : brief(n);
});

// percent never rounds to none or all.
export const percent = known((share) => {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  return `${Number((100 * share).toFixed(share < 0.1 || share > 0.99 ? 1 : 0))}%`;
});

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const duration = known((seconds) => {
  if (seconds === 0) return "0";
  const units = [[3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]];
  const [size, unit] = units.find(([size]) => seconds >= 0.9995 * size) ?? units.at(-1);
  return `${brief(seconds / size)}\u00a0${unit}`;
});

export const clock = known((time) => new Date(time).toLocaleTimeString("en-GB"));

export const spanOf = (milliseconds) => duration(Math.max(Math.round(milliseconds / 1000), 1));

export const rate = known((n) => `${count(n)}/s`);
