// What a gate in shadow mode would change. A forecast is slow to make, so it has requests of its own.
import { bold, byId, el, named, show } from "./dom.js";
import { ask } from "./feed.js";
import { clock, count, duration, percent, plural } from "./format.js";

const forecastEvery = 3000;
const maxChanges = 12;

let forecasts = []; // with the name of each one's gate
let nextForecast = 0;

export function showForecasts({ sources }) {
  const inShadow = sources.filter(({ shadow }) => shadow).map(({ name }) => name);
  show(byId("forecasts"), forecasts.filter(({ name }) => inShadow.includes(name)).map((f) => forecastCard(f, sources.length > 1)));
  if (!inShadow.length || Date.now() < nextForecast) return;
  nextForecast = Infinity;
  ask({ forecasts: 1 })
    .then((answer) => (forecasts = sources.map(({ name }, i) => ({ name, forecast: answer[i] })).filter(({ forecast }) => forecast)), () => {}) // the feed says if the server is away
    .finally(() => (nextForecast = Date.now() + forecastEvery));
}

function forecastCard({ name, forecast: f }, nameIt) {
  const tone = { helps: "good", harms: "warn" }[f.verdict] ?? "idle";
  return el("section", { class: "card" },
    el("h2", {}, el("span", {}, "What would change out of shadow mode", nameIt && [" at ", named(name)]),
      f.overall && el("small", {}, `from ${plural(f.requests, "request")} between ${clock(Date.parse(f.from))} and ${clock(Date.parse(f.to))}`)),
    el("p", { class: `status ${tone}` }, bold(f.summary)),
    f.overall && changesTable(f),
    el("ul", { class: "notes" }, (f.notes ?? []).map((note) => el("li", {}, note))));
}

function changesTable({ overall, requests, classes }) {
  const all = classes ?? [];
  const [pay, gain, same] = ["pays", "gains", "same"].map((effect) => all.filter((c) => c.effect === effect));
  // Neither those that pay nor those that gain may crowd the others out.
  const shown = [...pay.slice(0, Math.max(maxChanges / 2, maxChanges - gain.length)), ...gain, ...same].slice(0, maxChanges);
  const line = (name, c) => el("tr", {},
    el("th", { scope: "row" }, name),
    el("td", { class: { gains: "good", pays: "warn" }[c.effect] ?? "" }, !c.sure && "probably ", { gains: "gains", pays: "pays" }[c.effect] ?? "no change"),
    [
      percent(c.without.late_share), percent(c.with.late_share), [...new Set([c.late_share_low, c.late_share_high].map(percent))].join(" to "),
      duration(c.without.mean_latency_seconds), duration(c.with.mean_latency_seconds), count(c.requests),
    ].map((figure) => el("td", {}, figure)));
  const headings = ["Class", "Effect", "Were late", "Would be late", "Likely range", "Mean time was", "Would be", "Requests"];
  return el("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "The forecast by class" }, el("table", {},
    all.length > shown.length && el("caption", {}, `The busiest that pay or gain come first. ${count(all.length - shown.length)} more are not shown.`),
    el("thead", {}, el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading)))),
    el("tbody", {}, line(bold("All requests"), { ...overall, requests }), shown.map((c) => line(named(c.name), c)))));
}
