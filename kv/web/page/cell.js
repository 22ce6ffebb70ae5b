// One cell: what it holds, where it lives, and the demand that put it there.

import { decimal, html } from "./dom.js";
import { fromBase64, toHex } from "./keys.js";

const list = new Intl.ListFormat("en");

// asText returns null if the bytes are not printable UTF-8. A preview that is cut may end within a character.
function asText(bytes, cut) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes, { stream: cut });
    return /[^\P{Cc}\t\n\r]/u.test(text) ? null : text;
  } catch {
    return null;
  }
}

function contents({ preview_base64: preview, size, version, expires }) {
  const bytes = fromBase64(preview ?? "");
  const cut = size > bytes.length;
  const text = asText(bytes, cut);
  const fact = (name, ...value) => [html("dt", {}, name), html("dd", {}, value)];
  return html("dl", {},
    fact(text === null ? "value, in hex" : "value", html("span", { class: "key" }, text ?? toHex(bytes), cut && "…")),
    fact("size", `${size.toLocaleString("en")} ${size === 1 ? "byte" : "bytes"}`, cut && `, of which ${bytes.length} are shown`),
    fact("version", version),
    fact("expires", expires ? new Date(expires).toLocaleString("sv", { timeZoneName: "short" }) : "never"));
}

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

function table({ keeper, floor, copies, demand }, downNodes) {
  const most = Math.max(...demand.flatMap((d) => [d.reads, d.writes]));
  const names = new Set([keeper, ...floor, ...copies, ...demand.map((d) => d.node)]);
  const pill = (colour, text) => html("span", { class: `pill ${colour}` }, text);
  return html("table", { "aria-live": "off" }, // Its numbers fade every second.
    html("tr", {}, ["node", "holds it as", "reads at the keeper", "recent writes"].map((title) => html("th", { scope: "col" }, title))),
    Array.from(names, (name) => {
      const counted = demand.find((d) => d.node === name);
      return html("tr", {},
        html("td", {}, name),
        html("td", {},
          name === keeper ? pill("move", "keeper") : floor.includes(name) && pill("muted", "floor"),
          copies.includes(name) && pill("copy", "copy"),
          downNodes.has(name) && pill("bad", "down")),
        html("td", {}, bar(counted?.reads, most, "copy")),
        html("td", {}, bar(counted?.writes, most, "move")));
    }));
}

export function describeCell(location, downNodes) {
  for (const field of ["floor", "copies", "demand"]) location[field] ??= [];
  return [contents(location), html("ul", {}, reasons(location).map((reason) => html("li", {}, reason))), table(location, downNodes)];
}
