// The map of the nodes. Ants walk the moves, and a ripple marks new copies.

import { byId, count, percent, svg } from "./dom.js";

const maxWalkers = 24; // For each status, however much has moved.
const maxLabel = 8; // The characters that fit in a node's disc.
const walkMs = 1500;
const still = matchMedia("(prefers-reduced-motion: reduce)");

const [ground, walkers, discs] = [svg("g", {}), svg("g", { class: "move" }), svg("g", {})];
byId("swarm").append(ground, walkers, discs);

const trails = new Map(); // The cells that lately went each way, fading.

// Trails and ants follow paths that fit only the old size.
addEventListener("resize", () => {
  trails.clear();
  walkers.replaceChildren();
});

// place works in the screen's own pixels, so that text keeps its size in a narrow window.
function place(nodes) {
  const { width } = byId("swarm").getBoundingClientRect();
  const radius = Math.max(12, Math.min(38, Math.min(380, width * 0.75) / nodes.length));
  const reach = nodes.length > 1 ? 1 : 0;
  return new Map(nodes.map((node, i) => {
    const angle = (2 * Math.PI * i) / nodes.length - (nodes.length === 2 ? Math.PI : Math.PI / 2);
    const y = (nodes.length % 2 ? 181 : 170) + reach * 116 * Math.sin(angle);
    return [node.name, { x: width / 2 + reach * Math.min(180, width / 2 - radius - 4) * Math.cos(angle), y, radius }];
  }));
}

// drawRegions puts a band behind the nodes of each region, and its name on the inner side.
function drawRegions(nodes, places) {
  const mean = (spots, axis) => spots.reduce((sum, spot) => sum + spot[axis], 0) / spots.length;
  const all = [...places.values()];
  return [...Map.groupBy(nodes, (node) => node.region)].filter(([region]) => region).map(([region, members]) => {
    const spots = members.map((node) => places.get(node.name));
    const inward = (axis) => (mean(spots, axis) + mean(all, axis)) / 2;
    const points = [spots[0], ...spots].map(({ x, y }) => `${x},${y}`).join(" ");
    return svg("g", { class: "region" },
      svg("polyline", { points, "stroke-width": 2 * spots[0].radius + 14 }),
      svg("text", { x: inward("x"), y: inward("y") + 4 }, region),
    );
  });
}

// shortLabels returns a label for each name, all different. Long names lose the words that
// they all share. If that is not enough they are numbered, in the order of the nodes' cards.
function shortLabels(names) {
  const cut = (text, length) => ([...text].length > length ? `${[...text].slice(0, length - 1).join("")}…` : text);
  if (names.every((name) => cut(name, maxLabel) === name)) return names;
  const words = names.map((name) => name.split(/[-._]/));
  const ownWords = (all) => all.filter((word, i) => !words.every((other) => other[i] === word));
  const labels = words.map((all, i) => cut(ownWords(all).join("-") || names[i], maxLabel));
  return new Set(labels).size === names.length ? labels : labels.map((label, i) => cut(`${i + 1}: ${label}`, maxLabel));
}

// route bends to one side, so that the two directions lie apart.
function route(a, b) {
  const bend = { x: (a.x + b.x) / 2 + (b.y - a.y) / 9, y: (a.y + b.y) / 2 - (b.x - a.x) / 9 };
  return `M${a.x},${a.y} Q${bend.x},${bend.y} ${b.x},${b.y}`;
}

function drawDisc(node, label, { x, y, radius }, rates) {
  const roomy = radius > 30;
  const group = svg("g", { class: node.state, transform: `translate(${x} ${y})` },
    svg("title", {}, node.name),
    svg("circle", { class: "disc", r: radius }),
    rates.local > 0 && svg("circle", {
      class: "share", r: radius, pathLength: 1, "stroke-dasharray": `${rates.local} 1`, transform: "rotate(-90)",
    }),
    svg("text", { class: "name", y: roomy ? 0 : 5 }, label),
    roomy && svg("text", { y: 15 }, node.state !== "up" ? node.state : rates.local === null ? "no reads" : `${percent(rates.local)} local`),
  );
  if (rates.copies > 0) {
    const ripple = svg("circle", { class: "ripple", r: radius + 4 });
    group.append(ripple, svg("text", { class: "taken", y: -radius - 8 }, `+${count(Math.ceil(rates.copies))}/s`));
    if (!still.matches) ripple.animate({ opacity: [0.8, 0], transform: ["scale(1)", "scale(1.3)"] }, 950);
  }
  return group;
}

function walk(path, cells) {
  const ant = svg("g", {}, svg("use", { href: "#ant", transform: `rotate(90) scale(${Math.min(1.5, 0.9 + Math.log2(cells) / 10)})` }));
  ant.style.offsetPath = `path("${path}")`;
  walkers.append(ant);
  const timing = { duration: walkMs, delay: Math.random() * 900, fill: "both" };
  ant.animate({ offsetDistance: ["0%", "100%"] }, timing).finished.finally(() => ant.remove());
}

export function drawSwarm({ nodes }, history) {
  const places = place(nodes);
  for (const [way, cells] of trails) {
    if (cells < 0.2) trails.delete(way);
    else trails.set(way, cells * 0.75);
  }
  // The first status brings moves that are long over.
  const moves = history.points.length > 1 ? history.news.filter((a) => a.kind === "move" && places.has(a.from)) : [];
  for (const [i, move] of moves.entries()) {
    const way = route(places.get(move.from), places.get(move.node));
    trails.set(way, (trails.get(way) ?? 0) + move.cells);
    if (i >= moves.length - maxWalkers && !still.matches && !document.hidden) walk(way, move.cells);
  }

  const spots = nodes.length > 12 ? [] : [...places.values()];
  ground.replaceChildren(
    ...drawRegions(nodes, places),
    ...spots.flatMap((a, i) => spots.slice(0, i).map((b) => svg("line", { class: "mesh", x1: a.x, y1: a.y, x2: b.x, y2: b.y }))),
    ...Array.from(trails, ([d, cells]) =>
      svg("path", { class: "trail", d, "stroke-width": Math.min(5, 1 + Math.log2(1 + cells) / 2), opacity: Math.min(0.28, cells / 4) })),
  );
  const labels = shortLabels(nodes.map((node) => node.name));
  discs.replaceChildren(...nodes.map((node, i) => drawDisc(node, labels[i], places.get(node.name), history.ratesOf(node.name))));
}
