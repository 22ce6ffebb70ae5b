// The list of the latest copies, drops and moves.

import { byId, html, plural } from "./dom.js";
import { fromReport, keyButton } from "./keys.js";
import { locate } from "./search.js";

const rows = 9;
const rowsForMoves = 4; // Copies are far more frequent, and would crowd moves out.
const feed = byId("feed");
let latest = [];

function sentence({ kind, cells, node, from }) {
  if (kind === "move") return `${plural(cells, "cell")}, ${from ? `${from} → ` : "to "}${node}`;
  return `${node} ${kind === "copy" ? "took" : "gave up"} ${plural(cells, "copy")}`;
}

const row = (activity) => html("li", {},
  html("time", { datetime: activity.time }, new Date(activity.time).toLocaleTimeString("en-GB")),
  html("span", { class: `pill ${activity.kind}` }, activity.kind),
  html("span", {}, sentence(activity)),
  keyButton(fromReport(activity), locate),
);

export function drawFeed({ news }) {
  const all = [...latest, ...news];
  const kept = new Set(all.filter((activity) => activity.kind === "move").slice(-rowsForMoves));
  for (const activity of all.toReversed()) if (kept.size < rows) kept.add(activity);
  latest = all.filter((activity) => kept.has(activity));
  // A row that slid away under the pointer or the keyboard could not be picked.
  const held = (matchMedia("(hover: hover)").matches && feed.matches(":hover")) || feed.querySelector(":focus-visible");
  byId("feed-note").textContent = held ? "held while you point at it" : latest.length ? "each row names one of its keys" : "no copies or moves yet";
  if (!held) feed.replaceChildren(...latest.toReversed().map(row));
}
