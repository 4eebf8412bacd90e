// What several parts of the page work out from a report, so that they all agree.
import { percent } from "./format.js";

export const tones = ["idle", "good", "warn", "bad"];

export const sum = (values) => values.reduce((a, b) => a + b, 0);
export const descending = (items, score) => [...items].sort((a, b) => score(b) - score(a));

// zeroed puts back the counts that a report leaves out.
export const zeroed = (counts) => ({
  arrived: 0, ended: 0, late: 0, failed: 0, refused: 0, timed: 0, latency: 0, wait: 0, crowd: 0, running: 0, waiting: 0, overdue: 0, tone: 0, ...counts,
});

export const nounOf = (source) => (source.isRuntime ? "operation" : "request");

// sharesOf counts what has ended, and what is in progress and already late.
export const sharesOf = ({ ended, late, failed, refused, overdue }) => ({ of: ended + overdue, late: late + overdue, failed, refused });

export const faults = { late: "amber", failed: "red", refused: "purple" };
export const wrong = ({ late, failed, refused }) => late + failed + refused;
export const sharesText = (shares) =>
  Object.keys(faults).filter((fault) => shares[fault]).map((fault) => `${percent(shares[fault] / shares.of)} ${fault}`).join(", ");

const refusals = {
  too_late: "deadline could not be met",
  room_full: "waiting room full",
  waited_too_long: "waited too long",
  stalled: "nothing was moving",
};

export const causeText = ({ text, refusal }) => (refusal && refusals[text]) || text;

// timesOf splits the mean time of what ended. Only a fitted back end tells its waiting from its service.
export function timesOf({ timed, latency, wait, crowd }, isFitted) {
  const inside = Math.max(latency - wait, 0) / timed;
  const there = isFitted ? Math.min(Math.max(crowd / timed, 0), inside) : NaN;
  return { here: wait / timed, there, service: inside - (there || 0), all: latency / timed };
}

// A queue of this mean length makes a bottleneck.
const longQueue = 0.5;

// slowestStage returns the stage whose queue was longest, if that was long.
export function slowestStage({ stages, recorded }) {
  const [longest] = descending(stages, (stage) => stage.wait);
  return longest?.wait >= (longQueue * recorded) / 1000 && recorded > 0 ? longest : undefined;
}

// backendIsFull reports whether work queued for a back end that a crowd is known to slow, be it here or there.
export function backendIsFull({ state, total, recorded }) {
  const there = total.crowd > 0.2 * total.latency ? total.crowd : 0; // less may be an error in the lengths
  return Boolean(state.backend) && (state.level === state.limit ? 0 : total.wait) + there >= (longQueue * recorded) / 1000;
}
