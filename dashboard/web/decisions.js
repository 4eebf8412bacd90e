// The latest decisions of all sources.
import { byId, el, named, show } from "./dom.js";
import { clock } from "./format.js";
import { descending } from "./health.js";

const maxDecisions = 64;

export function newestFirst(sources) {
  const all = sources.flatMap(({ name, decisions }) => decisions.map((d) => ({ ...d, place: d.stage || name })));
  return descending(all.reverse(), (d) => d.time);
}

export function showDecisions({ sources, time: now }) {
  const when = (time) => (now - time < 20 * 3600_000 ? clock(time) : new Date(time).toLocaleDateString());
  const lines = newestFirst(sources).slice(0, maxDecisions).map(({ time, place, text }) =>
    el("li", {}, el("time", {}, when(time)), el("span", {}, named(place), " ", el("bdi", {}, text))));
  show(byId("decisions"), lines.length ? lines : el("li", { class: "nothing" }, "Waggle has changed nothing yet."));
}
