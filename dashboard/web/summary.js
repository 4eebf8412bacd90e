// The top of the page: a verdict, and then what is late, where it waits and what Waggle did, over all sources.
import { byId, el, meter, named, show } from "./dom.js";
import { clock, count, duration, percent } from "./format.js";
import { newestFirst } from "./decisions.js";
import { descending, health, holdsBack, places, reasons, toneOf, worstFirst } from "./health.js";

const maxLines = 3;

export function showSummary({ sources, time }) {
  showVerdict(sources);
  const measured = sources.some((source) => source.recent.span);
  const answer = (id, lines, otherwise) =>
    show(byId(id), lines.length ? el("ul", {}, lines.slice(0, maxLines)) : el("p", { class: "nothing" }, measured ? otherwise : "–"));
  answer("late", lateLines(sources), "Nothing has ended late.");
  answer("waits", waitLines(sources), "Nothing waits to speak of.");
  answer("did", actionLines(sources, time), "Nothing needs doing.");
}

function showVerdict(sources) {
  const [worst] = worstFirst(sources);
  const { tone, words } = worst ? health(worst) : { tone: "idle", words: "nothing to watch: the handler was given no gate or runtime" };
  const verdict = words[0].toUpperCase() + words.slice(1);
  const isTrouble = tone === "warn" || tone === "bad";
  const span = worst?.recent.span;
  byId("verdict").className = tone;
  show(byId("verdict"),
    el("span", {}, verdict, isTrouble && [" at ", named(worst.name)]),
    span > 0 && el("small", {}, span < 8 ? `in the last ${duration(Math.round(span))}` : "in about the last 10 s"));
  document.title = `${verdict} · Waggle`;
}

const line = (name, note, figure, bar) =>
  el("li", { class: "ranked" }, el("span", {}, named(name), el("small", {}, note)), el("b", {}, figure), bar);

function lateLines(sources) {
  const late = sources.flatMap((source) => source.classes.filter((c) => c.late).map((c) => ({ ...c, source })));
  return descending(late, (c) => c.late * c.ended).map((c) =>
    line(c.name, [`by ${duration(c.tardiness / c.late)}`, sources.length > 1 && [" at ", named(c.source.name)]], percent(c.late), meter(c.late, toneOf(c.late))));
}

function waitLines(sources) {
  const all = sources.flatMap((source) => places(source).map((place) => ({ ...place, source })));
  const queues = descending(all.filter((place) => place.queue >= 0.01 && (place.wait ?? 1) >= 1e-4), (place) => place.queue);
  return queues.map(({ name, source, queue, wait, waiting, isBottleneck }) =>
    line(name, [source.isRuntime && ["in ", named(source.name), ", "], `${count(waiting)} waiting now`],
      duration(wait), meter(queue / Math.max(queues[0].queue, 1), isBottleneck ? "warn" : "good")));
}

// actionLines lists what Waggle did, the most important first: refusals, levels, the last minute's latest decision, workers, cohorts.
function actionLines(sources, time) {
  const action = (...words) => el("li", {}, words);
  const figure = (text) => el("b", {}, text);
  const gates = worstFirst(sources).filter((source) => !source.isRuntime);
  const stages = sources.flatMap((source) => source.stages);
  return [
    sources.flatMap(({ name, recent }) => Object.entries(recent.refused).map(([reason, perSecond]) =>
      action("Refused ", figure(count(Math.round(perSecond * recent.span))), " at ", named(name), ` that ${reasons[reason] ?? reason}.`))),
    gates.map(({ name, shadow, limit, recent }) => {
      const level = holdsBack(recent, limit) && figure(count(recent.level));
      if (shadow) return action("Only watches ", named(name), ", in shadow mode. It would ", level ? ["use a level of ", level, "."] : "hold nothing back.");
      return level && action("Holds ", named(name), recent.level === limit ? " to its limit of " : " to a level of ", level, recent.waiting > 0 && ", and orders its queue", ".");
    }),
    newestFirst(sources).slice(0, 1).filter((d) => time - d.time < 60_000).map((d) =>
      action(el("time", {}, clock(d.time)), " ", named(d.place), " ", el("bdi", {}, d.text))),
    stages.filter((stage) => stage.heldBack).map(({ name }) => action("Keeps idle workers from ", named(name), ", for other stages.")),
    descending(stages.filter((stage) => stage.cohort >= 1.1), (stage) => stage.cohort).map(({ name, cohort }) =>
      action("Runs ", named(name), " in cohorts of ", figure(count(cohort)), ".")),
    gates.filter(({ shadow, limit, recent }) => !shadow && !holdsBack(recent, limit)).map(({ name }) => action("Holds nothing back at ", named(name), ".")),
  ].flat().filter(Boolean);
}
