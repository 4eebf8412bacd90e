// The headline: the server's findings, in words.
import { bold, byId, el, named, show } from "./dom.js";
import { causeText, descending, nounOf, sharesText, tones, wrong } from "./figures.js";
import { clock, count, duration, percent, plural, spanOf } from "./format.js";
import { nowSpan } from "./stretch.js";

const maxLines = 4;
const ofTheMoment = /Down|Hung|Stuck/; // the kinds of finding that are of a stretch's end, and not of all of it

// wordsFor returns a finding's headline, and the sentences behind it.
function wordsFor({ kind, tone, name, unnamed, count: n, seconds, shares, cause }, source) {
  const noun = nounOf(source);
  const whose = named(name);
  const which = unnamed ? ["A route under ", whose] : whose;
  const time = duration(Math.round(seconds));
  const why = cause && ` The most common cause of ${cause.refusal ? "refusal" : "failure"}: ${causeText(cause)}.`;
  const tally = [`${count(wrong(shares))} of ${plural(shares.of, noun)}.`, why];
  const stuck = `No answer for ${time}, with ${plural(n, noun)} running.`;
  const [longest] = descending(source.stages, (stage) => stage.waiting);
  return {
    backendDown: [["The back end is down"], n > 1 ? `Each of its ${count(n)} upstreams failed when last tried.` : [whose, " failed when last tried."]],
    backendHung: [["The back end is not answering"], stuck],
    runtimeStuck: [["Nothing is finishing"], [`For ${time}, with ${plural(n, noun)} waiting`, longest?.waiting > 0 && [", most of them for ", named(longest.name)], "."]],
    stageStuck: [["The stage ", whose, " is finishing nothing"], `For ${time}, with ${plural(n, noun)} waiting.`],
    upstreamDown: [["The upstream ", whose, " is down"], "The others get its requests."],
    upstreamHung: [["The upstream ", whose, " is not answering"], stuck],
    classHung: tones[tone] === "bad"
      ? [[which, " is not answering"], stuck]
      : [[which, " is slow to answer"], `${stuck} It has no target, so it may only be long work.`],
    classWrong: [[whose, `: ${sharesText(shares)}`], tally],
    classStreak: [[which, " keeps going wrong"], `Its last ${plural(n, noun)} were late, failed or refused.`],
    classAbandoned: [["Callers give up on ", whose], `${count(n)} of ${plural(shares.of, noun)}.`],
    overall: [[sharesText(shares).replace(" ", ` of ${noun}s `)], tally],
  }[kind];
}

// linesOf returns what is wrong, worst first, or else one line that says that nothing is. The key picks each source's verdict.
export function linesOf(sources, key) {
  const at = (source) => sources.length > 1 && [" at ", named(source.name)];
  const lines = sources.flatMap((source) => source[key].findings.map((finding) => {
    const [headline, detail] = wordsFor(finding, source);
    return { tone: tones[finding.tone], headline: [headline, at(source)], detail, isMoment: ofTheMoment.test(finding.kind) };
  }));
  if (lines.length) return descending(lines, ({ tone }) => tones.indexOf(tone));

  const harm = ({ shares }) => wrong(shares) / shares.of;
  const [worst] = descending(sources.filter((source) => source[key].shares.of), (source) => harm(source[key]));
  if (worst) return [{ tone: "good", headline: harm(worst[key]) ? [`${percent(1 - harm(worst[key]))} on time`, at(worst)] : "On time" }];
  if (!sources.length) return [{ tone: "idle", headline: "Nothing to watch", detail: "The handler was given no gate or runtime." }];
  if (key === "now") return [{ tone: "idle", headline: "Nothing has ended" }];
  if (!sources.some((source) => source.recorded)) return [{ tone: "idle", headline: "Nothing recorded" }];
  return [{ tone: "idle", headline: sources.some(({ state }) => state.running + state.waiting) ? "Nothing has ended, and nothing is late" : "Idle" }];
}

function stretchText({ sources: [source], stretch }, isMoment) {
  if (!source) return "";
  const { from, to, recorded } = source;
  const gaps = recorded > 0 && recorded < 0.95 * (to - from) ? `, of which ${spanOf(recorded)} was recorded` : "";
  const span = (stretch.last ? `the last ${spanOf(to - from)}` : `${clock(from)} to ${clock(to)}`) + gaps;
  if (isMoment) return `${stretch.last ? "now" : `at ${clock(to)}`}; the figures are of ${span}`;
  return `${stretch.last ? "in" : "from"} ${span}`;
}

export function showVerdict(report) {
  const { sources } = report;
  const [first, ...others] = linesOf(sources, "verdict");
  const shadowed = sources.filter((source) => (source.recorded ? source.state.shadow : source.shadow));
  const mode = shadowed.length > 0 && ["Shadow mode", shadowed.length < sources.length && shadowed.map(({ name }, i) => [i ? ", " : " at ", named(name)])];
  byId("verdict").className = first.tone;
  show(byId("verdict"), mode && el("mark", {}, mode), mode && " ", el("span", {}, first.headline), " ", el("small", {}, stretchText(report, first.isMoment)));

  show(byId("findings"),
    first.detail && el("li", {}, first.detail),
    others.slice(0, maxLines - 1).map(({ tone, headline, detail }) => el("li", { class: `status ${tone}` }, bold([headline, "."]), " ", detail)));
  const [present] = linesOf(sources, report.stretch.last === nowSpan ? "verdict" : "now");
  document.title = `${sources.some(({ shadow }) => shadow) ? "Shadow mode: " : ""}${el("p", {}, present.headline).textContent} · Waggle`;
}
