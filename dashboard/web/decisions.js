// The latest decisions of all sources.
import { byId, el, named, show } from "./dom.js";
import { descending } from "./figures.js";
import { clock, count } from "./format.js";
import { nowSpan } from "./stretch.js";

const maxDecisions = 64;

export function showDecisions({ sources, stretch, time: now }) {
  const all = sources.flatMap(({ name, decisions }) => decisions.map((d) => ({ ...d, place: d.stage || name })));
  const when = (time) => (now - time < 20 * 3600_000 ? clock(time) : new Date(time).toLocaleDateString());
  const lines = descending(all.reverse(), (d) => d.time).slice(0, maxDecisions).map(({ time, place, text }) =>
    el("li", {}, el("time", {}, when(time)), el("span", {}, named(place), " ", el("bdi", {}, text))));
  // Small corrections are not among the decisions, so the last of those may have another level.
  const levels = sources.filter(({ isRuntime, state, decisions }) => stretch.last === nowSpan && !isRuntime && state.level < state.limit && decisions.length).map(({ name, state }) =>
    el("li", {}, el("time", {}, clock(now)), el("span", {}, named(name), ` level is now ${count(state.level)}${state.shadow ? " (in shadow, so not applied)" : ""}. Small changes are not listed.`)));
  show(byId("decisions"), lines.length ? [levels, lines] : el("li", { class: "nothing" }, "Waggle has changed nothing yet."));
}
