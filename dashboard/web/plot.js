// Draws charts with uPlot, and lets a pointer or the keyboard read them.
import { bold, byId, el, named, show } from "./dom.js";
import { clock } from "./format.js";
import { chooseStretch } from "./stretch.js";

const chartHeight = 132;
const charts = [];
let scene; // what all charts share: their range, steps, gaps, starts and chosen stretch
let keyedTime; // that the keyboard has moved to

export function drawCharts(specs, next) {
  scene = next;
  const times = scene.steps.map(({ time }) => time);
  const valuesOf = ({ value }) => scene.steps.map(({ sums }) => sums && value(sums)).map((v) => (Number.isFinite(v) ? v : null));
  specs.forEach((spec, i) => {
    const chart = (charts[i] ??= newChart());
    const look = JSON.stringify([spec, paint("text"), chart.area.clientWidth]);
    if (chart.look !== look) {
      chart.plot?.destroy();
      Object.assign(chart, { look, spec, plot: newPlot(spec, chart) });
      chart.area.ariaLabel = `${spec.title}. The arrow keys move through time.`;
    }
    chart.plot.batch(() => {
      chart.plot.setData([times, ...spec.series.map(valuesOf)], false);
      chart.plot.setScale("x", { min: scene.range.from, max: scene.range.to });
    });
    showReading(chart, chart.plot);
  });
  if (keyedTime) moveCursors(keyedTime);
}

function newChart() {
  const area = el("div", { class: "plot", tabindex: 0, role: "slider" });
  const chart = { title: el("h2", {}), legend: el("div", { class: "legend" }), area };
  byId("charts").append(el("section", { class: "card" }, chart.title, chart.legend, area));
  area.addEventListener("keydown", onChartKey);
  area.addEventListener("blur", () => keyedTime && moveCursors(undefined));
  area.addEventListener("pointermove", () => (keyedTime = undefined));
  return chart;
}

function onChartKey(event) {
  const { steps } = scene;
  const latest = Math.max(steps.findLastIndex(({ sums }) => sums), 0);
  const at = keyedTime ? Math.max(steps.findIndex(({ time }) => time >= keyedTime), 0) : latest + 1;
  const to = { ArrowLeft: at - 1, ArrowRight: at + 1, PageDown: at - 10, PageUp: at + 10, Home: 0, End: latest }[event.key];
  if (event.key === "Escape") moveCursors(undefined);
  if (to === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  moveCursors(steps[Math.min(Math.max(to, 0), steps.length - 1)].time);
}

function moveCursors(time) {
  keyedTime = time;
  for (const { plot } of charts) plot.setCursor(time ? { left: Math.max(plot.valToPos(time, "x"), 0), top: 10 } : { left: -10, top: -10 });
}

// showReading gives the time under the cursor and the values there. With no cursor it gives no
// figures, as those of one moment would seem to contradict the rest of the page.
function showReading({ spec: { title, series, format }, title: heading, legend, area }, plot) {
  const at = plot.cursor.left >= 0 ? plot.cursor.idx : null;
  const step = scene.steps[at];
  const when = step && `${clock(step.time)}${step.sums ? "" : ", not recorded"}`;
  const values = series.map((_, i) => step?.sums && format(plot.data[i + 1][at]));
  show(heading, title, step && el("time", {}, when));
  show(legend, series.map(({ label, color }, i) => el("span", { class: color }, named(label), values[i] && bold(values[i]))));
  Object.assign(area, {
    ariaValueMin: 0, ariaValueMax: scene.steps.length - 1, ariaValueNow: at ?? scene.steps.length - 1,
    ariaValueText: step ? [when, ...series.map(({ label }, i) => `${label} ${values[i] ?? "unknown"}`)].join(", ") : "no time chosen",
  });
}

const paint = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
const font = (scale) => `${11 * scale}px ${getComputedStyle(document.body).fontFamily}`;

// drawScene marks, behind the lines, the chosen stretch, the gaps and the starts of the process.
function drawScene(plot) {
  const { ctx, bbox: { left, top, width, height } } = plot;
  const scale = uPlot.pxRatio;
  const x = (time) => Math.min(Math.max(plot.valToPos(time, "x", true), left), left + width);
  const band = ({ from, to }, color) => Object.assign(ctx, { fillStyle: color }).fillRect(x(from), top, x(to) - x(from), height);
  const label = (text, at, y, room) =>
    ctx.measureText(text).width < room && Object.assign(ctx, { fillStyle: paint("muted") }).fillText(text, at, y);
  ctx.save();
  Object.assign(ctx, { font: font(scale), textAlign: "center", textBaseline: "middle" });
  band(scene.chosen, `${paint("blue")}1c`);
  for (const gap of scene.gaps) {
    band(gap, paint("gap"));
    label("not recording", (x(gap.from) + x(gap.to)) / 2, top + 0.4 * height, x(gap.to) - x(gap.from) - 8 * scale);
  }
  let free = left; // from where there is room for a label
  for (const start of scene.starts.filter((time) => time > scene.range.from && time < scene.range.to)) {
    Object.assign(ctx, { fillStyle: paint("text"), textAlign: "right" }).fillRect(x(start), top - 10 * scale, scale, height + 10 * scale);
    label("process started", x(start) - 4 * scale, top - 6 * scale, x(start) - free - 8 * scale);
    free = x(start);
  }
  ctx.restore();
}

function onDragged(plot) {
  const { left, width } = plot.select;
  if (width < 3) return;
  chooseStretch({ from: plot.posToVal(left, "x"), to: plot.posToVal(left + width, "x") });
  for (const chart of charts) chart.plot.setSelect({ left: 0, width: 0 }, false);
}

const tickSeconds = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];

// timeTicks returns as many round times as there is room to label. Whole minutes need less.
function timeTicks(plot, _, from, to) {
  const pixelsPerSecond = (1000 * plot.bbox.width) / uPlot.pxRatio / (to - from);
  const step = 1000 * (tickSeconds.find((seconds) => seconds * pixelsPerSecond >= (seconds < 60 ? 62 : 40)) ?? 7200);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}

function timeLabels(plot, times) {
  const inMinutes = times.every((time) => time % 60_000 === 0);
  const room = plot.bbox.width / uPlot.pxRatio - (inMinutes ? 14 : 24);
  return times.map((time) => (plot.valToPos(time, "x") < room ? clock(time).slice(0, inMinutes ? 5 : 8) : ""));
}

function newPlot(spec, chart) {
  const axis = { stroke: paint("muted"), font: font(1), ticks: { show: false }, gap: 4 };
  // A value between two gaps makes no line, so it gets a dot.
  const alone = ({ data }, s) => [...data[s].keys()].filter((i) => data[s][i] != null && data[s][i - 1] == null && data[s][i + 1] == null);
  return new uPlot({
    width: chart.area.clientWidth,
    height: chartHeight,
    ms: 1,
    padding: [14, 4, 0, 0],
    legend: { show: false },
    cursor: {
      y: false, drag: { x: true, setScale: false }, bind: { dblclick: () => null },
      sync: { key: "charts", filters: { pub: (event) => event === "mousemove" } },
    },
    scales: { y: { range: (_, __, max) => [0, Math.min(Math.max(1.08 * max, spec.minTop), spec.maxTop ?? Infinity)] } },
    axes: [
      { ...axis, size: 22, gap: 6, grid: { show: false }, splits: timeTicks, values: timeLabels },
      { ...axis, size: 54, space: 26, grid: { stroke: paint("line"), width: 1 }, values: (_, values) => values.map(spec.format) },
    ],
    series: [{}, ...spec.series.map(({ color, fill, steps }) => ({
      stroke: paint(color),
      fill: fill && `${paint(color)}26`,
      width: steps ? 2 : 1.5,
      paths: steps ? uPlot.paths.stepped({ align: -1 }) : uPlot.paths.linear(),
      points: { show: false, filter: alone, size: 4, fill: paint(color) },
    }))],
    hooks: { drawAxes: [drawScene], setCursor: [(plot) => plot === chart.plot && showReading(chart, plot)], setSelect: [onDragged] },
  }, [[], ...spec.series.map(() => [])], chart.area);
}
