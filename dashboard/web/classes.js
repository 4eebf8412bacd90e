// The table of one source's classes. Its rows keep their places until the reader sorts them.
import { byId, el, listed, named, show } from "./dom.js";
import { causeText, sharesOf, timesOf, wrong } from "./figures.js";
import { count, duration, percent } from "./format.js";
import { hashOf } from "./stretch.js";
import { classNameOf } from "./summary.js";

const pageSize = 50;

const shareColumn = (label, fault) => ({ label, value: (c) => sharesOf(c)[fault] / sharesOf(c).of, format: percent, fault });

// Each of the classes that share an unnamed row has a default of its own.
const targetText = (time, c) => (time ? [duration(time), !c.targetIsSet && "†"] : c.unnamed ? "varies†" : "–");

const columns = {
  name: { label: "Class", value: classNameOf },
  late: shareColumn("Late", "late"),
  failed: { ...shareColumn("Failed", "failed"), gateOnly: true },
  refused: { ...shareColumn("Refused", "refused"), gateOnly: true },
  ended: { label: "Ended", value: (c) => c.ended, format: count },
  progress: { label: "In progress", value: (c) => c.running + c.waiting, format: count, gateOnly: true },
  target: { label: "Target", value: (c) => c.target, format: targetText, gateOnly: true },
  p50: { label: "p50", value: (c) => c.p50, format: duration },
  p99: { label: "p99", value: (c) => c.p99, format: duration },
  here: { label: "Wait here", value: (c) => timesOf(c).here, format: duration },
  there: { label: "Wait in back end", value: (c, { state }) => timesOf(c, state.backend).there, format: duration, fittedOnly: true },
  service: { label: "Service", unfitted: "In back end", value: (c, { state }) => timesOf(c, state.backend).service, format: duration },
};

let order; // a column and a direction, or else the most trouble first
let places = new Map(); // by name
let sortedFor; // the source and the stretch that the places were given for
let rowsShown = pageSize;

export function sortClassesBy(key) {
  const isAscending = key === order?.key ? !order.isAscending : key === "name";
  order = key in columns ? { key, isAscending } : undefined;
  sortedFor = undefined;
}

export function showMoreClasses() {
  rowsShown += 4 * pageSize;
}

// What is not known goes last in either direction.
function sorted(classes, source) {
  const value = order ? (c) => columns[order.key].value(c, source) : (c) => 1e9 * wrong(sharesOf(c)) + c.ended;
  const isUnknown = (x) => x === undefined || Number.isNaN(x);
  const sign = order?.isAscending ? 1 : -1;
  return classes.map((c) => [value(c), c])
    .sort(([x], [y]) => isUnknown(x) - isUnknown(y) || sign * (typeof x === "string" ? x.localeCompare(y) : x - y) || 0)
    .map(([, c]) => c);
}

// inPlace puts classes that are new to the table at its end.
function inPlace(source, stretch) {
  const view = source.name + hashOf(stretch);
  const kept = view === sortedFor ? source.classes.filter((c) => places.has(classNameOf(c))) : [];
  const placeOf = (c) => places.get(classNameOf(c));
  const old = new Set(kept.sort((a, b) => placeOf(a) - placeOf(b)));
  const all = [...kept, ...sorted(source.classes.filter((c) => !old.has(c)), source)];
  [places, sortedFor] = [new Map(all.map((c, i) => [classNameOf(c), i])), view];
  return all;
}

export function showClasses(source, stretch) {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const all = inPlace(source, stretch);
  const found = all.filter((c) => words.every((word) => classNameOf(c).toLowerCase().includes(word)));
  const shown = found.slice(0, rowsShown);
  const used = Object.entries(columns).filter(([, { gateOnly, fittedOnly }]) => !(gateOnly && source.isRuntime) && (!fittedOnly || source.state.backend));

  const isUnfitted = !source.isRuntime && !source.state.backend;
  const head = used.map(([key, { label, unfitted }]) =>
    el("th", { scope: "col", "aria-sort": key !== order?.key ? "none" : order.isAscending ? "ascending" : "descending" }, el("button", { "data-sort": key }, (isUnfitted && unfitted) || label)));
  const rows = shown.map((c) => el("tr", {},
    el("th", { scope: "row" }, named(classNameOf(c))),
    used.slice(1).map(([, { value, format, fault }]) => {
      const figure = value(c, source);
      return el("td", { class: fault && figure >= 0.01 ? (fault === "late" && figure < 0.05 ? "warn" : "bad") : "" }, format(figure, c));
    }),
    el("td", { class: "remarks" }, listed(remarksOn(c), " · "))));
  const none = el("tr", {}, el("td", { class: "nothing", colspan: head.length + 1 }, all.length ? "No class has those words." : "No class yet."));
  show(byId("classes"),
    el("thead", {}, el("tr", {}, head, el("th", { scope: "col", class: "remarks" }, "Notes"))),
    el("tbody", {}, rows.length ? rows : none));
  show(byId("classes-count"), found.length < all.length ? `${count(found.length)} of ${count(all.length)}` : count(all.length), " at ", named(source.name));
  byId("more").hidden = shown.length === found.length;
  show(byId("more"), `Show more of the other ${count(found.length - shown.length)}`);
  byId("defaulted").hidden = !all.some((c) => (c.target || c.unnamed) && !c.targetIsSet);
  byId("unnamed").hidden = !all.some((c) => c.unnamed);
}

const remarksOn = (c) => [
  c.hung && `no answer for ${duration(Math.round(c.hung))}`,
  ...(c.causes ?? []).map((cause) => el("bdi", {}, `${causeText(cause)} (${count(cause.count)})`)),
  c.cancelled && `caller gave up (${count(c.cancelled)})`,
  c.unnamed && "not named yet",
  c.learned && el("bdi", {}, c.learned),
];
