// The search: a key's cell, and the keys that begin with it. It asks again every second.

import { get } from "./api.js";
import { describeCell } from "./cell.js";
import { byId, html, show } from "./dom.js";
import { forURL, fromEscaped, fromReport, fromText, keyButton, keyLabel, toText } from "./keys.js";

const pageSize = 20;
const interval = 1000;
const patience = 1500; // How long an answer may take before the search says that it waits.

// question has the keys that the typed text may mean, and the cursor of each page up to the one shown.
let question = null;
let nextCursor = "";
let downNodes = new Set();

export function noteDownNodes({ nodes }) {
  downNodes = new Set(nodes.filter((node) => node.state === "down").map((node) => node.name));
}

async function find(key) {
  try {
    return key.length ? await get(`v1/where?key=${forURL(key)}`) : null;
  } catch (error) {
    if (error.code !== "not_found") throw error;
    return null;
  }
}

// A listing needs every nest, so its failure must not hide a cell that was found.
const list = (key, cursor) =>
  get(`v1/kv?prefix=${forURL(key)}&cursor=${cursor}&values=false&limit=${pageSize}&timeout=3s`).catch((error) => ({ cells: [], error }));

// lookUp returns what there is for the first of the keys that matches anything.
async function lookUp({ keys, cursors }) {
  for (const key of keys) {
    const [location, page] = await Promise.all([find(key), list(key, cursors.at(-1))]);
    if (location || page.cells.length) return { key, location, page };
    if (page.error) throw page.error;
  }
  return { key: keys[0], location: null, page: { cells: [] } };
}

function draw({ key, location, page }) {
  const pageNumber = question.cursors.length;
  const listed = pageNumber > 1 || page.cells.length > (location ? 1 : 0);
  if (location) show(byId("answer"), keyLabel(key), describeCell(location, downNodes));
  else if (key.length) show(byId("answer"), html("p", {}, listed ? "There is no key " : "No key is or begins with ", keyLabel(key)));
  else show(byId("answer"), !listed && html("p", {}, "There are no keys."));

  nextCursor = page.next ?? "";
  if (nextCursor) question.keys = [key]; // A cursor belongs to one prefix.
  show(byId("matches"),
    page.error && html("p", { class: "warn" }, `The keys that begin so cannot be listed: ${page.error.message}`),
    listed && [html("p", { class: "muted" }, key.length ? "Keys that begin so:" : "All keys:"),
      ...page.cells.map((cell) => keyButton(fromReport(cell), locate))]);
  byId("pages").hidden = pageNumber === 1 && !nextCursor;
  show(byId("page-number"), `page ${pageNumber}`);
  // A button that is really disabled would lose the focus.
  byId("previous").ariaDisabled = pageNumber === 1;
  byId("next").ariaDisabled = !nextCursor;
}

function showWaiting(text) {
  show(byId("waiting"), text);
  byId("results").classList.toggle("stale", text !== "");
}

// follow answers a question again and again, until another is asked.
async function follow(keys, cursors = [""]) {
  const mine = (question = { keys, cursors });
  nextCursor = "";
  while (question === mine) {
    const slow = setTimeout(() => question === mine && showWaiting("Waiting for an answer…"), patience);
    const found = await lookUp(mine).catch((error) => ({ error }));
    clearTimeout(slow);
    if (question !== mine) return;
    showWaiting(found.error ? `Waiting for an answer: ${found.error.message}` : "");
    if (!found.error) draw(found);
    await new Promise((resolve) => setTimeout(resolve, interval));
  }
}

export function locate(key) {
  byId("key").value = toText(key);
  if (byId("matches").contains(document.activeElement)) byId("answer").focus(); // The list is about to change.
  byId("search-card").scrollIntoView({ block: "nearest" });
  follow([key]);
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = byId("key").value;
  follow([fromText(text), ...(text.includes("\\x") ? [fromEscaped(text)] : [])]);
});
byId("next").addEventListener("click", () => nextCursor && follow(question.keys, [...question.cursors, nextCursor]));
byId("previous").addEventListener("click", () => question.cursors.length > 1 && follow(question.keys, question.cursors.slice(0, -1)));
