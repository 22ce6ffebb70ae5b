// The map of the nodes. Ants walk the moves, and a ripple marks new copies.

import { byId, count, percent, svg } from "./dom.js";

const maxWalkers = 24; // For each status, however much has moved.
const walkMs = 1500;
const still = matchMedia("(prefers-reduced-motion: reduce)");

const [ground, walkers, discs] = [svg("g", {}), svg("g", { class: "move" }), svg("g", {})];
byId("swarm").append(ground, walkers, discs);

const trails = new Map(); // The cells that lately went each way, fading.

function place(nodes) {
  const radius = Math.max(12, Math.min(38, 380 / nodes.length));
  const reach = nodes.length > 1 ? 1 : 0;
  return new Map(nodes.map((node, i) => {
    const angle = (2 * Math.PI * i) / nodes.length - (nodes.length === 2 ? Math.PI : Math.PI / 2);
    const y = (nodes.length % 2 ? 177 : 170) + reach * 126 * Math.sin(angle);
    return [node.name, { x: 260 + reach * 180 * Math.cos(angle), y, radius }];
  }));
}

// route bends to one side, so that the two directions lie apart.
function route(a, b) {
  const bend = { x: (a.x + b.x) / 2 + (b.y - a.y) / 9, y: (a.y + b.y) / 2 - (b.x - a.x) / 9 };
  return `M${a.x},${a.y} Q${bend.x},${bend.y} ${b.x},${b.y}`;
}

function drawDisc(node, { x, y, radius }, rates) {
  const letters = [...node.name];
  const roomy = radius > 30;
  const group = svg("g", { class: node.state, transform: `translate(${x} ${y})` },
    svg("title", {}, node.name),
    svg("circle", { class: "disc", r: radius }),
    rates.local > 0 && svg("circle", {
      class: "share", r: radius, pathLength: 1, "stroke-dasharray": `${rates.local} 1`, transform: "rotate(-90)",
    }),
    svg("text", { class: "name", y: roomy ? 0 : 5 }, letters.length > 7 ? `…${letters.slice(-6).join("")}` : node.name),
    roomy && svg("text", { y: 15 }, node.state !== "up" ? node.state : rates.local === null ? "no reads" : `${percent(rates.local)} local`),
  );
  if (rates.copies > 0) {
    const ripple = svg("circle", { class: "ripple", r: radius + 4 });
    const side = x < 250 ? -1 : 1;
    group.append(ripple, svg("text", { class: "taken", x: side * (radius + 30), y: 4 }, `+${count(Math.ceil(rates.copies))}/s`));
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
    ...spots.flatMap((a, i) => spots.slice(0, i).map((b) => svg("line", { class: "mesh", x1: a.x, y1: a.y, x2: b.x, y2: b.y }))),
    ...Array.from(trails, ([d, cells]) =>
      svg("path", { class: "trail", d, "stroke-width": Math.min(5, 1 + Math.log2(1 + cells) / 2), opacity: Math.min(0.28, cells / 4) })),
  );
  discs.replaceChildren(...nodes.map((node) => drawDisc(node, places.get(node.name), history.ratesOf(node.name))));
}
