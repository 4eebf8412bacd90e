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

// health returns a tone and a few words. Harm is how much work goes wrong each second.
export function health({ recent }) {
  const { span, arrived, ended, late, failed, refused, running, waiting } = recent;
  if (!span) return { tone: "idle", words: "measuring", harm: 0 };
  // Work counts as late only once it ends, so a source that is stuck would look on time.
  if (!ended && waiting && span >= 5) return { tone: "bad", words: `${count(waiting)} waiting, and nothing ends`, harm: waiting };

  const refusals = sum(Object.values(refused));
  const shares = {
    late: late ?? 0,
    refused: refusals && refusals / Math.max(arrived, refusals),
    failed: Math.max(failed - refusals, 0) / (ended || 1), // a refusal after a wait is also a failure
  };
  const share = sum(Object.values(shares));
  const harm = share * Math.max(arrived, ended);
  const troubles = Object.entries(shares).filter(([what, part]) => part >= 0.01 || (what === "refused" && part));
  if (troubles.length) {
    const words = troubles.map(([what, part]) => `${percent(part)} ${what}`).join(", ");
    return { tone: toneOf(Math.max(share, 0.01)), words, harm };
  }
  if (ended) return { tone: "good", words: "on time", harm: 0 };
  return { tone: "idle", words: running ? `${count(running)} running` : "idle", harm: running };
}

export function worstFirst(sources) {
  const severity = (source) => ["idle", "good", "warn", "bad"].indexOf(health(source).tone);
  return descending(descending(sources, (source) => health(source).harm), severity);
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

// holdsBack reports whether a gate's level is worth showing: it is below the limit, or half the limit is in use.
export const holdsBack = ({ level, running }, limit) => level < limit || 2 * running >= limit;
