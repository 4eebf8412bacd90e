// The feed asks for a report each second, and keeps the charts' points.

export const chartSpan = 5 * 60_000;
const requestTimeout = 5000; // a server that hangs must not look live

// follow calls onReport with each report, whose sources have all their points, or onLost with a reason.
export async function follow(onReport, onLost) {
  let last = { time: 0, sources: [] };
  let seen = Date.now();
  for (;;) {
    const second = new Promise((resolve) => setTimeout(resolve, 1000));
    // A hidden tab keeps polling for the span of its charts, and then stops.
    if (!document.hidden) seen = Date.now();
    if (Date.now() - seen < chartSpan) {
      const report = await ask(last.time).catch((error) => onLost(explain(error)));
      if (report) onReport((last = joined(last, report)));
    }
    await second;
  }
}

async function ask(after) {
  // The page's own address is the only one known to reach the handler. Its query may hold a token.
  const url = new URL(location.href);
  url.username = url.password = "";
  url.searchParams.set("report-after", after);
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
  const inSpan = (point) => point.time > report.time - chartSpan && point.time <= report.time;
  report.sources.forEach((source, i) => {
    const before = earlier.sources[i];
    if (before?.name === source.name) source.points = before.points.filter(inSpan).concat(source.points);
  });
  return report;
}
