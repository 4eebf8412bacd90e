// Three answers over all sources: what went wrong, where the time went, and what Waggle did.
import { bold, byId, el, listed, meter, named, show } from "./dom.js";
import { backendIsFull, causeText, descending, faults, sharesOf, sharesText, slowestStage, timesOf, wrong } from "./figures.js";
import { count, duration, plural } from "./format.js";

const maxClassLines = 3;

export function showSummary({ sources, stretch }) {
  const recorded = sources.filter((source) => source.recorded);
  const prefix = (source) => sources.length > 1 && [bold(named(source.name)), ": "];
  const answer = (id, lines, otherwise) =>
    show(byId(id), lines.length ? el("ul", {}, lines) : el("p", { class: "nothing" }, recorded.length ? otherwise : "–"));
  answer("wrong", wrongLines(recorded, sources.length > 1), "Nothing is late, failed or refused.");
  answer("times", recorded.filter(({ total }) => total.timed).map((source) => timeLine(source, prefix(source))), "Nothing has ended.");
  show(byId("doing"), `What Waggle ${stretch.last ? "is" : "was"} doing`);
  answer("did", recorded.map((source) => el("li", {}, prefix(source), listed(source.isRuntime ? runtimeActions(source) : gateActions(source), " "))));
}

export const classNameOf = (c) => (c.forgotten ? "(classes that were forgotten)" : c.name);

function wrongLines(sources, nameThem) {
  const all = sources.flatMap((source) => source.classes.map((c) => ({ c, source, shares: sharesOf(c) })));
  const harm = ({ c, shares }) => Math.max(wrong(shares), c.hung ? c.running : 0, c.streak ? 0.5 : 0);
  return descending(all.filter(harm), harm).slice(0, maxClassLines).map(({ c, source, shares }) => {
    const notes = [
      [wrong(shares) ? `${count(wrong(shares))} of ${count(shares.of)}` : c.hung ? `${count(c.running)} running` : `its last ${count(c.streak)}`, nameThem && [" at ", named(source.name)]],
      shares.late > 0 && c.target && `${c.targetIsSet ? "" : "default "}target ${duration(c.target)}`,
      c.overdue > 0 && `${count(c.overdue)} still in progress`,
      c.causes && causeText(c.causes[0]),
      c.unnamed && "routes not named yet",
    ];
    return el("li", { class: "ranked" },
      el("button", { "data-find": classNameOf(c), "data-source": source.name }, named(classNameOf(c))), bold(sharesText(shares) || (c.hung ? "no answer" : "keeps going wrong")),
      meter(...Object.entries(faults).map(([fault, color]) => [shares[fault] / shares.of, color])),
      el("small", {}, listed(notes, " · ")));
  });
}

function timeLine(source, prefix) {
  const { here, there, service, all } = timesOf(source.total, source.state.backend);
  const parts = source.isRuntime ? [["waiting for stages", here, "amber"], ["in handlers", service, "blue"]]
    : source.state.backend ? [["waiting here", here, "amber"], ["waiting in the back end", there, "purple"], ["service", service, "blue"]]
    : [["waiting here", here, "amber"], ["in the back end", service, "blue"]];
  const stage = slowestStage(source);
  return el("li", { class: "ranked" },
    el("span", {}, prefix, "Mean response time"), bold(duration(all)),
    meter(...parts.map(([, time, color]) => [time / all, color])),
    el("span", { class: "legend" }, parts.map(([label, time, color]) => el("span", { class: color }, label, bold(duration(time))))),
    stage ? el("small", {}, "The bottleneck is the stage ", named(stage.name), ".") : backendIsFull(source) && el("small", {}, "The bottleneck is the back end."));
}

function gateActions({ state: { shadow, backend, level, limit, running, waiting }, total }) {
  const queued = waiting > 0 || total.wait > 0;
  const atOnce = bold(plural(level, "request"));
  const refused = total.refused > 0 && ["Refused ", bold(count(total.refused)), "."];
  if (shadow) {
    return [
      queued ? "Only watching, though your limits still make requests wait." : "Only watching, and holding nothing back.",
      level < limit && ["Out of shadow mode, it would let about ", atOnce, " run at once in a crowd."], refused,
    ];
  }
  if (!queued) return ["Holding nothing back.", level < limit && ["In a crowd it would let about ", atOnce, " run at once."], refused];
  if (!level) return ["Some requests had to wait, but nothing holds back the rest.", refused];
  return [
    ["Letting ", atOnce, " run at once", level === limit ? ", which is the limit" : !backend && ", as it was told to", "; short ones go first."],
    running > level && `${count(running)} are running, since short and long-waiting ones may start above that.`, refused,
  ];
}

function runtimeActions({ stages, total }) {
  const [largest] = descending(stages.filter((stage) => stage.cohort >= 1.5), (stage) => stage.cohort);
  const actions = [
    ...stages.filter((stage) => stage.heldBack).map(({ name }) => ["Keeping idle workers from ", named(name), ", for other stages."]),
    largest && ["Running ", named(largest.name), " in cohorts of ", bold(count(largest.cohort)), "."],
    total.refused > 0 && ["Refused ", bold(count(total.refused)), "."],
  ].filter(Boolean);
  return actions.length ? actions : ["Holding no workers back."];
}
