import { showSummary } from "./summary.js";
import { showCharts } from "./charts.js";
import { showClasses, sortClassesBy } from "./classes.js";
import { showDecisions } from "./decisions.js";
import { byId, el, named, show } from "./dom.js";
import { follow } from "./feed.js";
import { clock } from "./format.js";
import { showMap } from "./map.js";
import { health, worstFirst } from "./health.js";

let latest; // report
let chosen; // the index of the source that is shown in detail

function draw() {
  if (!latest || document.hidden) return;
  const { sources, time } = latest;
  document.querySelector("main").hidden = false;
  showMap(latest);
  showDecisions(latest);
  if (!sources.length) return;

  // The page opens on the source in most trouble, and then stays where it is.
  if (!sources[chosen] && sources[0].recent.span) chosen = sources.indexOf(worstFirst(sources)[0]);
  const source = sources[chosen] ?? sources[0];
  show(byId("sources"), sources.length > 1 && sources.map((s, i) =>
    el("button", { "data-source": i, "aria-pressed": s === source }, el("span", { class: `status ${health(s).tone}` }), named(s.name))));
  showCharts(source, time);
  showClasses(source);
}

function onReport(report) {
  latest = report;
  document.body.className = "live";
  byId("lost").hidden = true;
  show(byId("connection"), "Live");
  showSummary(report); // even while hidden, for the tab's title
  draw();
}

function onLost(reason) {
  document.body.className = "lost";
  document.title = "No connection · Waggle";
  byId("lost").hidden = false;
  show(byId("connection"), "No connection");
  show(byId("lost"), el("b", {}, `No connection: ${reason}.`), latest && ` These figures are from ${clock(latest.time)}.`, " Trying again each second.");
}

addEventListener("click", ({ target }) => {
  const { sort, source } = target.closest("button")?.dataset ?? {};
  if (!sort && !source) return;
  if (sort) sortClassesBy(sort);
  if (source) chosen = Number(source);
  draw();
});
addEventListener("resize", draw);
addEventListener("visibilitychange", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
follow(onReport, onLost);
