// A card for each node, with a plot of its ants: the hungrier, the higher.

import { byId, count, decimal, html, plural, show, size, svg } from "./dom.js";

const plot = { left: 30, right: 220, top: 18, bottom: 104 };
const [leastHunger, mostHunger] = [1 / 16, 16];

function height(hunger) {
  const clamped = Math.min(mostHunger, Math.max(leastHunger, hunger));
  return plot.bottom - (Math.log2(clamped / leastHunger) / Math.log2(mostHunger / leastHunger)) * (plot.bottom - plot.top);
}

function drawAnt(ant, food, x, room, most) {
  const y = height(ant.hunger);
  const scale = Math.min(room / 13, 0.55 + 0.55 * Math.sqrt(ant.cells / most));
  return svg("g", { class: ant.hunger > food ? "ant bad" : "ant move" },
    svg("title", {}, `${plural(ant.cells, "cell")}, hunger ${decimal(ant.hunger)}, needs ${decimal(ant.food)} food in all`),
    svg("line", { class: "stem", x1: x, x2: x, y1: plot.bottom, y2: y }),
    svg("use", { href: "#ant", transform: `translate(${x} ${y}) scale(${scale})` }),
    room > 6 * count(ant.cells).length + 2 && svg("text", { class: "middle", x, y: plot.bottom + 13 }, count(ant.cells)),
  );
}

function drawColony(node) {
  const ants = node.colony ?? [];
  const figure = svg("svg", {
    class: "colony", viewBox: "0 0 220 122", role: "img", "aria-label": `${plural(ants.length, "ant")}, food ${decimal(node.food)}`,
  });
  const middle = (plot.left + plot.right) / 2;
  const room = (plot.right - plot.left) / Math.max(1, ants.length);
  const food = `M${plot.left},${height(node.food)}H${plot.right}`;
  const most = Math.max(...ants.map((ant) => ant.cells));
  show(figure,
    [[1 / 8, "1/8"], [1, "1"], [8, "8"]].flatMap(([hunger, label]) => [
      svg("line", { class: "rule", x1: plot.left, x2: plot.right, y1: height(hunger), y2: height(hunger) }),
      svg("text", { class: "end", x: plot.left - 4, y: height(hunger) + 3 }, label),
    ]),
    svg("text", { class: "middle", transform: "translate(8 66) rotate(-90)" }, "hunger"),
    svg("path", { class: "fed", d: `${food}V${plot.bottom}H${plot.left}Z` }),
    svg("path", { class: "food", d: food }),
    svg("text", { class: "food-label", x: plot.left, y: height(node.food) - 5 }, `food ${decimal(node.food)}`),
    ants.map((ant, i) => drawAnt(ant, node.food, plot.left + room * (i + 0.5), room, most)),
    svg("text", { y: plot.bottom + 13 }, ants.length ? "cells" : ""),
    !ants.length && svg("text", { class: "middle", x: middle, y: plot.bottom + 13 }, "no ants: no slot is in use"),
  );
  return figure;
}

const fact = (name, value, meaning) => html("div", { title: meaning }, html("dt", {}, name), html("dd", {}, value));

function describe(node, self) {
  const tone = { up: "good", leaving: "warn", down: "bad" }[node.state];
  const place = [node.addr, node.zone, node.name === self && "this node"].filter((part) => part).join(" · ");
  const head = [
    html("div", { class: "heading" }, html("h3", {}, node.name), html("span", { class: `pill ${tone}` }, node.state)),
    html("p", { class: "place" }, place),
  ];
  if (node.state === "down") return [...head, html("p", { class: "silent muted" }, "It does not answer.")];
  return [...head, drawColony(node), html("dl", {},
    fact("floor cells", count(node.cells), "Cells held on disk, as part of the floor"),
    fact("copies", count(node.copies), "Demand copies held in memory"),
    fact("slots", `${decimal((100 * node.slots) / (node.max_slots || 1))}%`, `${count(node.slots)} of ${count(node.max_slots)} are in use`),
    fact("nests kept", `${node.keeps} of ${node.nests}`, "The nests that it leads, of those that it has a replica of"),
    fact("data", size(node.live_bytes), "Live data"),
    fact("on disk", size(node.file_bytes), "The size of its files"),
  )];
}

export function drawNodes({ nodes, self }) {
  show(byId("nodes"), nodes.map((node) => html("article", { class: `card node ${node.state}` }, describe(node, self))));
}
