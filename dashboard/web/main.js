import { showCharts } from "./charts.js";
import { showClasses, showMoreClasses, sortClassesBy } from "./classes.js";
import { showDecisions } from "./decisions.js";
import { bold, byId, el, named, show } from "./dom.js";
import { follow } from "./feed.js";
import { descending, tones } from "./figures.js";
import { showForecasts } from "./forecast.js";
import { clock } from "./format.js";
import { showMap } from "./map.js";
import { showSummary } from "./summary.js";
import { showTimeline, submitStretch } from "./timeline.js";
import { showVerdict } from "./verdict.js";

let latest; // report
let chosen; // the name of the source that is shown in detail

function draw() {
  if (!latest || document.hidden) return;
  const { sources } = latest;
  document.querySelector("main").hidden = false;
  showTimeline(latest);
  showForecasts(latest);
  showSummary(latest);
  showMap(latest);
  showDecisions(latest);
  byId("detail").hidden = !sources.length;
  if (!sources.length) return;

  // The page opens on the source in most trouble, and then stays where it is.
  const source = sources.find(({ name }) => name === chosen) ?? descending(sources, ({ verdict }) => verdict.tone)[0];
  if (source.recorded) chosen = source.name;
  show(byId("sources"), sources.length > 1 && sources.map((s) =>
    el("button", { "data-source": s.name, "aria-pressed": s === source }, el("span", { class: `status ${tones[s.verdict.tone]}` }), named(s.name))));
  showCharts(source, latest);
  showClasses(source, latest.stretch);
}

function onReport(report) {
  latest = report;
  document.body.className = "live";
  byId("lost").hidden = true;
  show(byId("connection"), "Live");
  showVerdict(report); // even while hidden, for the tab's title
  draw();
}

function onLost(reason) {
  document.body.className = "lost";
  document.title = "No connection · Waggle";
  byId("lost").hidden = false;
  show(byId("connection"), "No connection");
  show(byId("lost"), bold(`No connection: ${reason}.`), latest && ` These figures are from ${clock(latest.time)}.`, " Trying again each second.");
}

addEventListener("click", ({ target }) => {
  const { sort, source, stretch, find, more } = target.closest("button")?.dataset ?? {};
  if (stretch) location.hash = stretch;
  if (sort) sortClassesBy(sort);
  if (source) chosen = source;
  if (more) showMoreClasses();
  if (find !== undefined) byId("search").value = find;
  if (sort || source || more) draw();
  if (find !== undefined) byId("search").focus();
});
byId("between").addEventListener("submit", (event) => {
  event.preventDefault();
  submitStretch(event.target, latest.time);
});
byId("between").addEventListener("input", ({ currentTarget }) => currentTarget.elements.to.setCustomValidity(""));
byId("search").addEventListener("input", draw);
addEventListener("resize", draw);
addEventListener("visibilitychange", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
follow(onReport, onLost);
