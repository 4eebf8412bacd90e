// Points, summed into even steps of time for a chart.
import { zeroed } from "./figures.js";

const maxBuckets = 160;
const summed = ["arrived", "ended", "late", "failed", "refused", "timed", "latency", "wait", "crowd"];

// bucketsOf returns each step's end, with its sums if it was recorded. Steps are
// multiples of their length, so a line keeps its shape as it moves along.
export function bucketsOf(points, { from, to }) {
  const step = 1000 * Math.ceil((to - from) / maxBuckets / 1000);
  const first = Math.floor(from / step);
  const buckets = Array.from({ length: Math.ceil(to / step) - first }, (_, i) => ({ time: (first + i + 1) * step }));
  for (const p of points) {
    const start = p.time - p.span;
    for (let i = Math.max(Math.floor(start / step) - first, 0); buckets[i]?.time - step < p.time; i++) {
      const overlap = Math.min(p.time, buckets[i].time) - Math.max(start, buckets[i].time - step);
      if (overlap > p.span / 20) addPoint((buckets[i].sums ??= zeroed({ seconds: 0, queues: [], workers: [] })), p, overlap);
    }
  }
  buckets.at(-1).time = to; // the last step is not over
  return buckets;
}

function addPoint(sums, p, overlap) {
  for (const key of summed) sums[key] += (p[key] * overlap) / p.span;
  for (const key of ["queues", "workers"]) p[key]?.forEach((mean, i) => (sums[key][i] = (sums[key][i] ?? 0) + (mean * overlap) / 1000));
  for (const key of ["running", "waiting"]) sums[key] = Math.max(sums[key], p[key]);
  Object.assign(sums, { seconds: sums.seconds + overlap / 1000, overdue: p.overdue, level: p.level, fitted: sums.fitted || p.fitted });
}
