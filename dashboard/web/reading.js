// What the figures mean: how a source is doing, and where its work waits.
import { count, percent } from "./format.js";

export const reasons = {
  too_late: "could not meet its deadline",
  room_full: "found the waiting room full",
  waited_too_long: "waited too long",
  stalled: "found nothing moving",
};

export const sum = (values) => values.reduce((a, b) => a + b, 0);
export const descending = (items, score) => [...items].sort((a, b) => score(b) - score(a));

export const toneOf = (share) => (share >= 0.05 ? "bad" : share >= 0.01 ? "warn" : "good");

// health returns a tone and a few words, with a score that is highest for the source in most trouble.
export function health({ recent }) {
  const { span, arrived, ended, late, failed, refused, running, waiting } = recent;
  if (!span) return { tone: "idle", words: "measuring", score: -2 };
  // Work counts as late only once it ends, so a source that is stuck would look on time.
  if (!ended && waiting) return { tone: "bad", words: `${count(waiting)} waiting, and nothing ends`, score: 9 };

  const refusals = sum(Object.values(refused));
  const shares = {
    late: late ?? 0,
    refused: refusals && refusals / Math.max(arrived, refusals),
    failed: Math.max(failed - refusals, 0) / (ended || 1), // a refusal after a wait is also a failure
  };
  const score = sum(Object.values(shares));
  const troubles = Object.entries(shares).filter(([what, share]) => share >= 0.01 || (what === "refused" && share));
  if (troubles.length) {
    const words = troubles.map(([what, share]) => `${percent(share)} ${what}`).join(", ");
    return { tone: toneOf(Math.max(score, 0.01)), words, score: 1 + score };
  }
  if (ended) return { tone: "good", words: "on time", score };
  return { tone: "idle", words: running ? `${count(running)} running` : "idle", score: running ? -0.5 : -1 };
}

// places returns a source's queues: its stages, or the gate itself. A queue is a mean length.
export function places(source) {
  const { queues, workers, ended, wait, waiting } = source.recent;
  const all = source.isRuntime
    ? source.stages.map((stage, i) => ({ ...stage, queue: queues[i] ?? stage.waiting, workers: workers[i] }))
    : [{ name: source.name, ended, wait, waiting, queue: ended ? ended * wait : waiting }];
  const [longest] = descending(all, (place) => place.queue);
  if (longest?.queue >= 0.5) longest.isBottleneck = true;
  return all;
}

// holdsBack is false while a gate's level is only a distant limit.
export const holdsBack = ({ level, running }, limit) => level < limit || 2 * running >= limit;
