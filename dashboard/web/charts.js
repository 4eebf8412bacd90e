// The charts of one source, drawn by uPlot.
import { byId, el, named, show } from "./dom.js";
import { chartSpan } from "./feed.js";
import { clock, count, duration, percent, rate } from "./format.js";
import { descending, holdsBack, sum } from "./health.js";

const stageColors = ["blue", "amber", "green", "purple", "red", "gray"];
const chartHeight = 132;

// chartsFor says what to draw. A chart's y axis reaches at least to minTop, so that noise looks small.
function chartsFor(source) {
  const series = (label, color, value, more) => ({ label, color, value, ...more });
  const refused = (label, color, reason) => series(label, color, (p) => p.refused[reason] ?? 0, { fill: true });
  const ifSeen = (...rare) => rare.filter(({ value }) => source.points.some(value));
  const byStage = (key) => {
    const total = (i) => sum(source.points.map((p) => p[key][i] ?? 0));
    const busiest = descending(source.stages.keys(), total).slice(0, stageColors.length).sort((a, b) => a - b);
    return busiest.map((i, n) => series(source.stages[i].name, stageColors[n], (p) => p[key][i]));
  };
  return [
    { title: "Arrivals", format: rate, minTop: 4, series: [
      series("arrived", "blue", (p) => p.arrived, { fill: true }),
      series("ended", "green", (p) => p.ended),
      ...ifSeen(series("failed", "red", (p) => p.failed)),
    ] },
    { title: "Share late", format: percent, minTop: 0.1, maxTop: 1, series: [series("late", "red", (p) => p.late, { fill: true })] },
    { title: "Mean tardiness and wait", format: duration, minTop: 0.001, series: [
      series("tardiness", "red", (p) => p.tardiness, { fill: true }),
      series("wait", "amber", (p) => p.wait),
    ] },
    source.isRuntime
      ? { title: "Workers per stage", format: count, minTop: 0.1, series: byStage("workers") }
      : { title: "Level and work in progress", format: count, minTop: 4, series: [
        series("running", "blue", (p) => p.running, { fill: true }),
        series(source.shadow ? "level it would use" : "level", "amber", (p) => (holdsBack(p, source.limit) ? p.level : null), { steps: true }),
      ] },
    source.isRuntime
      ? { title: "Queue per stage", format: count, minTop: 1, series: byStage("queues") }
      : { title: "Queue", format: count, minTop: 4, series: [series("waiting", "amber", (p) => p.waiting, { fill: true })] },
    { title: "Refusals", format: rate, minTop: 4, series: ifSeen(
      refused("deadline", "red", "too_late"),
      refused("room full", "purple", "room_full"),
      refused("long wait", "amber", "waited_too_long"),
      refused("stalled", "gray", "stalled"),
    ) },
  ];
}

const charts = [];

export function showCharts(source, now) {
  const points = withGaps(source.points);
  const times = points.map((p) => p.time);
  const span = Math.min(Math.max(now - (times[0] ?? now), 30_000), chartSpan);
  chartsFor(source).forEach((spec, i) => {
    const chart = (charts[i] ??= newChart());
    const look = JSON.stringify([spec, paint("text")]);
    if (chart.look !== look) {
      chart.plot?.destroy();
      Object.assign(chart, { look, plot: newPlot(spec, chart) });
      show(chart.title, spec.title);
    }
    chart.plot.batch(() => {
      chart.plot.setSize({ width: chart.area.clientWidth, height: chartHeight });
      chart.plot.setData([times, ...spec.series.map(({ value }) => points.map((p) => (p.isGap ? null : value(p) ?? null)))], false);
      chart.plot.setScale("x", { min: now - span, max: now });
    });
    showLegend(spec, chart.legend, chart.plot);
  });
}

// withGaps breaks the lines where nobody was looking, or the server was away.
const withGaps = (points) =>
  points.flatMap((p, i) => (i > 0 && p.time - points[i - 1].time > 1000 * p.span + 500 ? [{ time: p.time - 1, isGap: true }, p] : [p]));

function newChart() {
  const chart = { title: el("h2", {}), legend: el("div", { class: "legend" }), area: el("div", { class: "plot" }) };
  byId("charts").append(el("section", { class: "card" }, chart.title, chart.legend, chart.area));
  return chart;
}

// showLegend gives the values under the pointer, or else the latest.
function showLegend({ series, format }, legend, plot) {
  const at = plot.cursor.idx ?? plot.data[0].length - 1;
  const entries = series.map(({ label, color }, i) => el("span", { class: color }, named(label), el("b", {}, format(plot.data[i + 1]?.[at]))));
  show(legend, entries.length ? entries : "none");
}

const paint = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

function newPlot(spec, { area, legend }) {
  const axis = { stroke: paint("muted"), font: `11px ${getComputedStyle(document.body).fontFamily}`, ticks: { show: false }, gap: 4 };
  const fits = (plot, time) => plot.valToPos(time, "x") < plot.bbox.width / uPlot.pxRatio - 24;
  // A value between two gaps makes no line, so it gets a dot.
  const alone = ({ data }, s) => [...data[s].keys()].filter((i) => data[s][i] != null && data[s][i - 1] == null && data[s][i + 1] == null);
  return new uPlot({
    width: area.clientWidth,
    height: chartHeight,
    ms: 1,
    padding: [12, 4, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, sync: { key: "charts" }, bind: { dblclick: () => null } },
    scales: { y: { range: (_, __, max) => [0, Math.min(Math.max(1.08 * max, spec.minTop), spec.maxTop ?? Infinity)] } },
    axes: [
      { ...axis, size: 22, gap: 6, space: 84, grid: { show: false }, values: (plot, times) => times.map((t) => (fits(plot, t) ? clock(t) : "")) },
      { ...axis, size: 54, space: 26, grid: { stroke: paint("line"), width: 1 }, values: (_, values) => values.map(spec.format) },
    ],
    series: [{}, ...spec.series.map(({ color, fill, steps }) => ({
      stroke: paint(color),
      fill: fill && `${paint(color)}26`,
      width: steps ? 2 : 1.5,
      paths: steps ? uPlot.paths.stepped({ align: -1 }) : uPlot.paths.linear(),
      points: { show: false, filter: alone, size: 4, fill: paint(color) },
    }))],
    hooks: { setCursor: [(plot) => showLegend(spec, legend, plot)] },
  }, [[], ...spec.series.map(() => [])], area);
}
