// The map: each gate as a box, and each runtime as the graph of its stages.
import { byId, el, named, show, svg } from "./dom.js";
import { count, duration, rate } from "./format.js";
import { descending, health, holdsBack, places } from "./health.js";

const box = { width: 252, height: 88 };
const gap = { along: 40, across: 20 };

export function showMap({ sources }) {
  const downwards = byId("map").clientWidth < 880;
  show(byId("map"), sources.map((source) => {
    const { tone, words } = health(source);
    const note = source.isRuntime ? `${count(source.recent.running)} of ${count(source.limit)} workers busy` : source.shadow && "shadow mode";
    return el("section", { class: "card" },
      el("h2", {}, named(source.name), el("small", {}, note), el("span", { class: `status ${tone}` }, words)),
      el("div", { class: "scroll" }, source.isRuntime ? graph(source, downwards) : gateBox(source)));
  }));
}

function gateBox(source) {
  const [place] = places(source);
  const { running, level } = source.recent;
  const figures = { running: count(running), level: holdsBack(source.recent, source.limit) ? count(level) : "open" };
  return placeBox({ ...place, name: "gate" }, `limit ${count(source.limit)}`, figures);
}

function stageBox(stage) {
  const kind = stage.kind === "partitioned" ? `${count(stage.partitions)} partitions` : stage.kind;
  return placeBox(stage, stage.heldBack ? "held back" : kind, { workers: count(stage.workers), cohort: count(stage.cohort) });
}

function placeBox({ name, ended, wait, waiting, isBottleneck }, note, figures) {
  const all = { queue: count(waiting), wait: duration(wait), ...figures };
  return el("div", { class: isBottleneck ? "box bottleneck" : "box" },
    el("h3", {}, named(name), isBottleneck ? el("mark", {}, "bottleneck") : el("small", {}, note), el("small", {}, rate(ended))),
    el("dl", {}, Object.entries(all).map(([term, value]) => el("div", {}, el("dt", {}, term), el("dd", {}, value)))));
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
  const boxes = places(source).map((stage, i) => {
    const node = stageBox(stage);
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
