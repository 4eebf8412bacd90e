// The latest decisions of all sources, newest first.
import { byId, el, named, show } from "./dom.js";
import { clock } from "./format.js";
import { descending } from "./reading.js";

const mostDecisions = 64;

export function showDecisions({ sources, time: now }) {
  const all = sources.flatMap(({ name, decisions }) => decisions.map((decision) => ({ ...decision, name })));
  const when = (time) => (now - time < 20 * 3600_000 ? clock(time) : new Date(time).toLocaleDateString());
  const lines = descending(all.reverse(), (d) => d.time).slice(0, mostDecisions).map(({ time, name, stage, text }) =>
    el("li", {}, el("time", {}, when(time)), el("span", {}, named(stage || name), " ", el("bdi", {}, text))));
  show(byId("decisions"), lines.length ? lines : el("li", { class: "nothing" }, "Waggle has changed nothing yet."));
}
