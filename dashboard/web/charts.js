// What the charts of one source show, and over what time.
import { bucketsOf } from "./buckets.js";
import { descending, nounOf, sharesOf, sum, timesOf } from "./figures.js";
import { count, duration, percent, rate } from "./format.js";
import { drawCharts } from "./plot.js";
import { keptSpan, nowSpan } from "./stretch.js";
import { gapsIn } from "./timeline.js";

const stageColors = ["blue", "amber", "green", "purple", "red", "gray"];
const liveSpan = 5 * 60_000;

// chartsFor says what to draw. A chart's y axis reaches at least to minTop, so that noise looks small.
function chartsFor({ isRuntime, stages, shadow }, noun, steps) {
  const series = (label, color, value, more) => ({ label, color, value, ...more });
  const share = (fault, color) => series(fault, color, (s) => sharesOf(s)[fault] / sharesOf(s).of, { fill: true });
  const time = (label, color, part) => series(label, color, (s) => timesOf(s, s.fitted)[part]);
  const byStage = (key) => {
    const total = (i) => sum(steps.map(({ sums }) => sums?.[key][i] ?? 0));
    const busiest = descending(stages.keys(), total).slice(0, stageColors.length).sort((a, b) => a - b);
    return busiest.map((i, n) => series(stages[i].name, stageColors[n], (s) => s[key][i] / s.seconds));
  };
  return [
    { title: `${noun[0].toUpperCase()}${noun.slice(1)}s a second`, format: rate, minTop: 4, series: [
      series("arrived", "blue", (s) => s.arrived / s.seconds, { fill: true }),
      series("ended", "green", (s) => s.ended / s.seconds),
    ] },
    { title: "Share late", format: percent, minTop: 0.1, maxTop: 1, series: [share("late", "amber")] },
    { title: "Share failed or refused", format: percent, minTop: 0.1, maxTop: 1, series: [share("failed", "red"), share("refused", "purple")] },
    { title: "Mean time", format: duration, minTop: 0.001, series: isRuntime
      ? [time("waiting", "amber", "here"), time("in handlers", "blue", "service")]
      : steps.some(({ sums }) => sums?.fitted)
      ? [time("waiting here", "amber", "here"), time("waiting in the back end", "purple", "there"), time("service", "blue", "service")]
      : [time("waiting here", "amber", "here"), time("in the back end", "blue", "service")] },
    isRuntime
      ? { title: "Workers for each stage", format: count, minTop: 0.1, series: byStage("workers") }
      : { title: "Running", format: count, minTop: 4, series: [
        series("running", "blue", (s) => s.running, { fill: true }),
        series(shadow ? "would let run" : "let run at once", "green", (s) => s.level, { steps: true }),
      ] },
    isRuntime
      ? { title: "Waiting for each stage", format: count, minTop: 1, series: byStage("queues") }
      : { title: "Waiting", format: count, minTop: 4, series: [series("waiting here", "amber", (s) => s.waiting, { fill: true })] },
  ];
}

// rangeOf gives the time axis. It depends on the choice alone, so it never stretches with the data.
function rangeOf({ from, to, last }, now) {
  if (last) return { from: now - (last === nowSpan ? liveSpan : last), to: now };
  const [start, end] = [Math.max(from, to - 2 * keptSpan), to];
  const margin = Math.max((end - start) / 2, 20_000);
  return { from: start - margin, to: end + margin };
}

export function showCharts(source, { stretch, time, starts }) {
  const range = rangeOf(stretch, time);
  const steps = bucketsOf(source.points, range);
  const gaps = gapsIn(source.points, range.from, Math.min(range.to, time));
  drawCharts(chartsFor(source, nounOf(source), steps), { range, steps, gaps, starts, chosen: source });
}
