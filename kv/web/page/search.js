// The search: where a key lives, and the demand that put it there.

import { get } from "./api.js";
import { byId, decimal, html, show } from "./dom.js";
import { forURL, fromEscaped, fromReport, fromText, keyButton, keyLabel, toText } from "./keys.js";

const maxSuggestions = 8;
const list = new Intl.ListFormat("en");
let asked = 0; // Only the latest question is answered.

function reasons({ keeper, nest, home, moves, copies, demand }) {
  const writer = demand.toSorted((a, b) => b.writes - a.writes)[0];
  const why = writer?.writes > 0 && writer.node === keeper ? ", which writes it most" : "";
  const lately = moves >= 0.5 ? " It moved lately, so another move takes more demand." : "";
  return [
    nest === home
      ? `Kept by ${keeper}${why}. It is at home in nest ${home}, where its hash puts it.${lately}`
      : `Kept by ${keeper}${why}. Writes drew it from its home, nest ${home}, to nest ${nest}.${lately}`,
    copies.length
      ? `${list.format(copies)} read it often enough, against others' writes, to hold a copy in memory.`
      : "No other node holds a copy. A node gets one when its reads outweigh others' writes.",
  ];
}

function bar(value, most, colour) {
  if (!value) return html("span", { class: "muted" }, "–");
  const length = html("i", {});
  length.style.width = `${Math.max(3, (60 * value) / most)}%`;
  return html("span", { class: `bar ${colour}` }, length, decimal(value));
}

function table({ keeper, floor, copies, demand }) {
  const most = Math.max(...demand.flatMap((d) => [d.reads, d.writes]));
  const names = new Set([keeper, ...floor, ...copies, ...demand.map((d) => d.node)]);
  const pill = (colour, text) => html("span", { class: `pill ${colour}` }, text);
  return html("table", {},
    html("tr", {}, ["node", "holds it as", "reads at the keeper", "recent writes"].map((title) => html("th", { scope: "col" }, title))),
    Array.from(names, (name) => {
      const counted = demand.find((d) => d.node === name);
      return html("tr", {},
        html("td", {}, name),
        html("td", {},
          name === keeper ? pill("move", "keeper") : floor.includes(name) && pill("muted", "floor"),
          copies.includes(name) && pill("copy", "copy")),
        html("td", {}, bar(counted?.reads, most, "copy")),
        html("td", {}, bar(counted?.writes, most, "move")));
    }));
}

// explain describes the first of the keys that exists, or else suggests some.
async function explain(keys) {
  for (const key of keys.filter((k) => k.length)) {
    try {
      const location = await get(`v1/where?key=${forURL(key)}`);
      for (const field of ["floor", "copies", "demand"]) location[field] ??= [];
      return [keyLabel(key), html("ul", {}, reasons(location).map((reason) => html("li", {}, reason))), table(location)];
    } catch (error) {
      if (error.code !== "not_found") throw error;
    }
  }
  const prefix = keys.at(-1);
  const { cells } = await get(`v1/kv?prefix=${forURL(prefix)}&values=false&limit=${maxSuggestions}`);
  if (!cells.length) return [html("p", {}, prefix.length ? ["No key is or begins with ", keyLabel(prefix)] : "There are no keys.")];
  return [
    html("p", {}, prefix.length ? ["There is no key ", keyLabel(prefix), ", but these begin so:"] : "The first keys:"),
    ...cells.map((cell) => keyButton(fromReport(cell), locate)),
  ];
}

async function answer(...keys) {
  const question = ++asked;
  const parts = await explain(keys).catch((error) => [html("p", { class: "bad" }, error.message)]);
  if (question === asked) show(byId("answer"), parts);
}

export function locate(key) {
  byId("key").value = toText(key);
  byId("search-card").scrollIntoView({ block: "nearest" });
  answer(key);
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = byId("key").value;
  answer(fromText(text), ...(text.includes("\\x") ? [fromEscaped(text)] : []));
});
