// The feed asks for a report each second. It keeps the charts' points, even through a restart.
import { zeroed } from "./figures.js";
import { chosenStretch, keptSpan } from "./stretch.js";

const requestTimeout = 5000; // a server that hangs must not look live
const hiddenFor = 5 * 60_000; // after which a hidden tab stops asking

// follow calls onReport with each report, whose sources have all their points, or onLost with a reason.
export async function follow(onReport, onLost) {
  let last = { sources: [], starts: [] };
  let seen = Date.now();
  let hurry;
  addEventListener("hashchange", () => hurry());
  for (;;) {
    const next = new Promise((resolve) => setTimeout((hurry = resolve), 1000));
    if (!document.hidden) seen = Date.now();
    if (Date.now() - seen < hiddenFor) {
      const stretch = chosenStretch();
      const after = Math.min(last.time ?? 0, ...last.sources.map(({ points }) => points.at(-1)?.time ?? 0));
      const report = await ask({ after, ...stretch }).catch((error) => onLost(explain(error)));
      if (report) onReport((last = joined(last, { ...report, stretch })));
    }
    await next;
  }
}

export async function ask(question) {
  // The page's own address is the only one known to reach the handler. Its query may hold a token.
  const url = new URL(location.href);
  url.username = url.password = "";
  for (const [key, value] of Object.entries(question)) url.searchParams.set(`report-${key}`, value);
  const response = await fetch(url, { signal: AbortSignal.timeout(requestTimeout) });
  if (!response.ok) throw new Error(`the server answers with status ${response.status}`);
  return response.json();
}

function explain(error) {
  const reasons = {
    TypeError: "the server cannot be reached",
    TimeoutError: "the server does not answer",
    SyntaxError: "the answer is not a report; you may need to sign in again",
  };
  return reasons[error.name] ?? error.message;
}

function joined(earlier, report) {
  const isKept = (time) => time > report.time - keptSpan && time <= report.time;
  report.starts = [...new Set([...earlier.starts, report.started])].filter(isKept);
  for (const source of report.sources) {
    const before = earlier.sources.find(({ name }) => name === source.name)?.points.filter(({ time }) => isKept(time)) ?? [];
    source.points = before.concat(source.points.filter(({ time }) => time > (before.at(-1)?.time ?? 0)).map(zeroed));
    Object.assign(source, { total: zeroed(source.total), state: zeroed(source.state), classes: source.classes.map(zeroed) });
  }
  return report;
}
