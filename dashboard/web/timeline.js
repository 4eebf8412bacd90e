// The choice of a stretch, the last hour's spells of trouble, and when nothing was recorded.
import { bold, byId, el, listed, show } from "./dom.js";
import { descending, faults, sum, tones, wrong } from "./figures.js";
import { clock, count, spanOf } from "./format.js";
import { chooseStretch, hashOf, keptSpan, nowSpan } from "./stretch.js";
import { linesOf } from "./verdict.js";

const lastSpans = [[nowSpan, "Now"], [60_000, "1 min"], [300_000, "5 min"], [900_000, "15 min"], [keptSpan, "1 hour"]];
const maxSpells = 6;
const shortestGap = 2500;

export function showTimeline(report) {
  const choice = (stretch, attributes, ...label) =>
    el("button", { ...attributes, "data-stretch": hashOf(stretch), "aria-pressed": hashOf(stretch) === hashOf(report.stretch) }, label);
  // While the page is about some other time, it still says how things are now.
  const [present] = report.stretch.last === nowSpan ? [] : linesOf(report.sources, "now");
  show(byId("spans"),
    lastSpans.map(([last, label]) => choice({ last }, {}, label)),
    present && el("span", { id: "present" }, el("span", { class: `status ${present.tone}` }), "Right now: ", bold(present.headline)));

  const worst = descending(spells(report.sources), (spell) => spell.tone * 1e12 + wrong(spell)).slice(0, maxSpells);
  show(byId("spells"), worst.length ? descending(worst, (spell) => spell.from).map((spell) => {
    const harm = listed(Object.keys(faults).map((fault) => spell[fault] > 0 && `${count(spell[fault])} ${fault}`), ", ");
    return choice(spell, { class: `status ${tones[spell.tone]}` }, bold(clock(spell.from)), ` for ${spanOf(spell.to - spell.from)}`, harm.length > 0 && [": ", harm]);
  }) : el("span", { class: "nothing" }, "none recorded"));

  show(byId("recorded"), recordingNotes(report).join(" "));
}

// spells returns the stretches in which some verdict was amber or red.
function spells(sources) {
  const troubled = sources.flatMap(({ points }) => points.filter((p) => p.tone > 1)).sort((a, b) => a.time - b.time);
  const runs = [];
  for (const p of troubled) {
    if (p.time - p.span - runs.at(-1)?.at(-1).time < shortestGap) runs.at(-1).push(p);
    else runs.push([p]);
  }
  return runs.map((run) => {
    // A verdict outlasts its cause by its window.
    const harmed = run.filter((p) => wrong(p) + p.overdue > 0);
    const [first, last] = harmed.length ? [harmed[0], harmed.at(-1)] : [run[0], run.at(-1)];
    const [from, to] = [first.time - first.span, last.time];
    // Work may pass through several sources, so their counts do not add up.
    const counts = sources.map(({ points }) => {
      const inside = points.filter((p) => p.time > from && p.time <= to);
      const total = (key) => sum(inside.map((p) => p[key]));
      return { late: total("late") + (inside.at(-1)?.overdue ?? 0), failed: total("failed"), refused: total("refused") };
    });
    return { from, to, tone: run.some((p) => p.tone > 2) ? 3 : 2, ...descending(counts, wrong)[0] };
  });
}

// gapsIn returns the spans between from and to in which a source was not recorded.
export function gapsIn(points, from, to) {
  const ends = [from, ...points.map((p) => p.time)];
  const starts = [...points.map((p) => p.time - p.span), to];
  return ends.map((end, i) => ({ from: Math.max(end, from), to: Math.min(starts[i], to) })).filter((gap) => gap.to - gap.from >= shortestGap);
}

function recordingNotes({ sources, starts, started, time }) {
  const { points = [], always = true } = sources[0] ?? {};
  const since = points.length ? points[0].time - points[0].span : time;
  const gaps = gapsIn(points, since, time);
  const restarted = since < started;
  return [
    restarted ? `The process restarted at ${clock(started)}, and its figures by class begin there.` : starts.length > 0 && `The process started at ${clock(started)}.`,
    since > time - keptSpan + shortestGap && `Nothing was recorded before ${clock(since)}.`,
    gaps.length > 0 && `Not recording from ${clock(gaps.at(-1).from)} to ${clock(gaps.at(-1).to)}${gaps.length > 1 ? `, and ${count(gaps.length - 1)} more times` : ""}.`,
    !always && "This program records only while the page is open.",
  ].filter(Boolean);
}

// submitStretch takes each time of day to be the latest such, by the server's clock.
export function submitStretch({ elements: { from, to } }, now) {
  const latest = (input, before) => {
    const at = new Date(before);
    const [hours, minutes, seconds = 0] = input.value.split(":").map(Number);
    if (at.setHours(hours, minutes, seconds, 0) > before) at.setDate(at.getDate() - 1);
    return at.getTime();
  };
  const end = latest(to, now + keptSpan);
  const start = latest(from, end - 1);
  const isKept = end > now - keptSpan && start < now && end - start <= 2 * keptSpan;
  to.setCustomValidity(isKept ? "" : "Choose a start and then an end, within the last hour.");
  if (to.reportValidity()) chooseStretch({ from: start, to: end });
}
