// The map: each gate with its back end, and each runtime as the graph of its stages.
import { byId, el, listed, named, show, svg } from "./dom.js";
import { backendIsFull, descending, slowestStage, timesOf } from "./figures.js";
import { count, duration, plural, rate } from "./format.js";
import { linesOf } from "./verdict.js";

const box = { width: 252, height: 88 };
const gap = { along: 40, across: 20 };

export function showMap({ sources }) {
  const downwards = byId("map").clientWidth < 880;
  show(byId("map"), sources.map((source) => {
    const [{ tone, headline }] = linesOf([source], "verdict");
    const note = source.isRuntime && source.recorded > 0 && `${count(source.state.running)} of ${count(source.state.limit)} workers busy`;
    return el("section", { class: "card" },
      el("h2", {}, named(source.name), el("small", {}, note), sources.length > 1 && el("span", { class: `status ${tone}` }, headline)),
      source.isRuntime
        ? el("div", { class: "scroll", tabindex: 0, role: "region", "aria-label": "Stages" }, graph(source, downwards))
        : el("div", { class: "path" }, gateBox(source), el("span", { class: "arrow" }), backendBox(source)));
  }));
}

const perSecond = (n, { recorded }) => (1000 * n) / recorded;

function gateBox(source) {
  const { total, state, recorded } = source;
  const figures = {
    waiting: count(recorded ? state.waiting : NaN),
    "mean wait": duration(timesOf(total).here),
    refused: count(recorded ? total.refused : NaN),
  };
  return placeBox(["Waggle’s queue", el("small", {}, rate(perSecond(total.ended, source)))], figures);
}

function backendBox(source) {
  const { total, state, upstreams, recorded, verdict } = source;
  const { there, service } = timesOf(total, state.backend);
  const trouble = verdict.findings.map(({ kind }) => ({ backendDown: "down", backendHung: "not answering" })[kind]).find(Boolean);
  const mark = trouble ?? (backendIsFull(source) && "bottleneck");
  const figures = {
    running: count(recorded ? state.running : NaN),
    ...(state.backend ? { "mean wait": duration(there), service: duration(service) } : { "mean time": duration(service) }),
    failed: count(recorded ? total.failed : NaN),
  };
  const size = state.backend ? `It behaves like ${state.backend}.` : "Its size is not known, as no crowd has been seen to slow it.";
  return placeBox(["Back end", mark && el("mark", {}, mark)], figures, mark && (trouble ? "marked bad" : "marked warn"),
    recorded > 0 && el("p", {}, size), upstreams.length > 0 && el("ul", { class: "upstreams" }, upstreams.map(upstreamLine)));
}

function upstreamLine({ name, up, hung, down, answered, failures, inFlight, capacity }) {
  const [tone, health] = !up ? ["bad", "down"]
    : hung ? ["bad", "not answering"]
    : failures > answered ? ["bad", "failing"]
    : down ? ["warn", `was down for ${duration(Math.round(down))}`]
    : answered ? [failures > answered / 100 ? "warn" : "good", "answering"]
    : ["idle", inFlight ? "no answer yet" : "idle"];
  const notes = [`${count(inFlight)} running`, `${count(answered)} answered`, failures > 0 && plural(failures, "failure"), capacity > 0 && `serves about ${count(capacity)} at full speed`];
  return el("li", {}, named(name), el("span", { class: `status ${tone}` }, health), el("small", {}, listed(notes, " · ")));
}

function stageBox(stage, source) {
  const kind = stage.kind === "partitioned" ? `${count(stage.partitions)} partitions` : stage.kind;
  const isSlowest = stage === slowestStage(source);
  const note = isSlowest ? el("mark", {}, "bottleneck") : el("small", {}, stage.heldBack ? "held back" : kind);
  const figures = { waiting: count(stage.waiting), "mean wait": duration(stage.wait / stage.ended), workers: count(perSecond(stage.busy, source)), cohort: count(stage.cohort) };
  return placeBox([named(stage.name), note, el("small", {}, rate(perSecond(stage.ended, source)))], figures, isSlowest && "marked warn");
}

function placeBox(heading, figures, look, ...more) {
  return el("div", { class: `box ${look || ""}` },
    el("h3", {}, heading),
    el("dl", {}, Object.entries(figures).map(([term, value]) => el("div", {}, el("dt", {}, term), el("dd", {}, value)))),
    more);
}

// graph works in lengths along and across the flow, which runs to the right or, on a narrow screen, downwards.
function graph(source, downwards) {
  const turn = (along, across) => (downwards ? [across, along] : [along, across]);
  const [long, wide] = turn(box.width, box.height);
  const cells = arrange(source.stages.length, source.edges, downwards);
  const isDirect = ({ from, to }) => cells[to].depth === cells[from].depth + 1;
  const margin = source.edges.every(isDirect) ? 0 : gap.across; // for the edges that go round
  const spots = cells.map(({ depth, lane }) => ({ along: margin + depth * (long + gap.along), across: lane * (wide + gap.across) }));

  const arrows = source.edges.map((edge) => {
    const [a, b] = [spots[edge.from], spots[edge.to]];
    const [start, end, here, there] = [a.along + long, b.along - 2, a.across + wide / 2, b.across + wide / 2];
    const [middle, beside] = [(start + end) / 2, a.across + wide + gap.across / 2];
    const route = isDirect(edge)
      ? `C${turn(middle, here)} ${turn(middle, there)} ${turn(end, there)}`
      : `L${turn(start + 12, here)} ${turn(start + 12, beside)} ${turn(end - 16, beside)} ${turn(end - 16, there)} ${turn(end, there)}`;
    return svg("g", {}, svg("title", {}, edge.use || "then"),
      svg("path", { class: edge.use ? "use" : "", d: `M${turn(start, here)}${route}` }),
      svg("path", { d: `M${turn(end - 6, there - 5)} ${turn(end, there)} ${turn(end - 6, there + 5)}` }));
  });
  const boxes = source.stages.map((stage, i) => {
    const node = stageBox(stage, source);
    const [left, top] = turn(spots[i].along, spots[i].across);
    Object.assign(node.style, { left: `${left}px`, top: `${top}px`, width: `${box.width}px`, height: `${box.height}px` });
    return node;
  });
  const reach = (axis, size) => Math.max(0, ...spots.map((spot) => spot[axis] + size + margin));
  const [width, height] = turn(reach("along", long), reach("across", wide));
  return el("div", { class: "graph" }, svg("svg", { width, height, "aria-hidden": true }, arrows), boxes);
}

// arrange gives each stage a depth and a lane. It lies deeper than every stage that feeds
// it, unless they form a cycle. Each flow starts a lane of its own, unless all must go in one.
function arrange(size, edges, inOneLane) {
  const cells = Array.from({ length: size }, () => ({ depth: 0, next: [] }));
  for (const { from, to } of descending(edges, (edge) => !edge.use)) { // so that Then runs straight on
    cells[from].next.push(cells[to]);
    cells[to].isFed = true;
  }
  const [entered, left] = [[], []];
  const visit = (cell, feeder) => {
    if (cell.isVisited) return;
    entered.push(Object.assign(cell, { isVisited: true, feeder }));
    cell.next.forEach((next) => visit(next, cell));
    cell.rank = left.push(cell);
  };
  [...cells.filter((cell) => !cell.isFed), ...cells].forEach((cell) => visit(cell));

  for (const cell of left.reverse()) {
    for (const next of cell.next) if (next.rank < cell.rank) next.depth = Math.max(next.depth, cell.depth + 1);
  }
  if (inOneLane) {
    const flowOf = (cell) => (cell.feeder ? flowOf(cell.feeder) : entered.indexOf(cell));
    const inOrder = [...entered].sort((a, b) => flowOf(a) - flowOf(b) || a.depth - b.depth);
    return cells.map((cell) => ({ depth: inOrder.indexOf(cell), lane: 0 }));
  }
  const freeLanes = []; // by depth
  let lanes = 0;
  for (const cell of entered) {
    cell.lane = Math.max(cell.feeder?.lane ?? lanes, freeLanes[cell.depth] ?? 0);
    freeLanes[cell.depth] = cell.lane + 1;
    lanes = Math.max(lanes, cell.lane + 1);
  }
  return cells;
}
