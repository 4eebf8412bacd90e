// The sortable table of one source's classes.
import { byId, el, named, show } from "./dom.js";
import { count, duration, percent, rate } from "./format.js";
import { toneOf } from "./health.js";

const columns = {
  name: ["Class", named, "The kind of work"],
  late: ["Late", percent, "The share that ended after its target"],
  ended: ["Rate", rate, "How many ended each second"],
  length: ["Length", duration, "The service time that Waggle has learned"],
  wait: ["Wait", duration, "The mean time in the queue"],
  p50: ["p50", duration, "The median time from arrival to outcome"],
  p99: ["p99", duration, "99% ended within this time"],
  learned: ["Learned", (text) => text && named(text), "What explains its lengths, or that nothing does"],
};

let order = { key: "late", direction: "descending" };

export function sortClassesBy(key) {
  const isAscending = key === order.key ? order.direction === "descending" : key === "name";
  order = { key, direction: isAscending ? "ascending" : "descending" };
}

// What is not known goes last in either direction.
function inOrder(a, b) {
  const [x, y] = [a[order.key], b[order.key]];
  const byName = a.name.localeCompare(b.name);
  const sign = order.direction === "ascending" ? 1 : -1;
  return (x === null) - (y === null) || sign * (typeof x === "string" ? x.localeCompare(y) : x - y) || byName;
}

export function showClasses({ name, classes, allClasses }) {
  show(byId("classes-note"), "at ", named(name),
    allClasses > classes.length && `: the ${classes.length} of ${count(allClasses)} that are late most often or take the most time`);
  const head = Object.entries(columns).map(([key, [label, , title]]) =>
    el("th", { scope: "col", "aria-sort": key === order.key ? order.direction : "none" }, el("button", { "data-sort": key, title }, label)));
  const rows = [...classes].sort(inOrder).map((c) =>
    el("tr", {}, Object.entries(columns).map(([key, [, format]]) =>
      el("td", { class: key === "late" && c.late >= 0.01 ? toneOf(c.late) : "" }, format(c[key])))));
  const none = el("tr", {}, el("td", { class: "nothing", colspan: head.length }, "No class yet. One that is learned from paths shows after 20 answers or more."));
  show(byId("classes"), el("thead", {}, el("tr", {}, head)), el("tbody", {}, rows.length ? rows : none));
}
