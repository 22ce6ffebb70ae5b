// Asks for the status once a second, and hands it to each part of the page.

import { get, hasToken, setToken } from "./api.js";
import { drawCharts } from "./charts.js";
import { byId, count, duration, html, percent, plural, show } from "./dom.js";
import { drawFeed } from "./feed.js";
import { History, maxSilence } from "./history.js";
import { drawNodes } from "./nodes.js";
import { noteDownNodes } from "./search.js";
import { drawSwarm } from "./swarm.js";

const interval = 1000;
const main = document.querySelector("main");
const history = new History();
let lastContact = ""; // The time of day of the last status.
let silence = 0; // The timer that warns when the next status is overdue.

const tile = (name, value, note, tone = "") =>
  html("div", { class: "card" }, html("dt", {}, name), html("dd", { class: `value ${tone}` }, value), html("dd", { class: "note" }, note));

function drawTiles({ nodes, floor, below_floor: below, growth, goal, misplaced }, { total }) {
  const down = nodes.filter((node) => node.state === "down").length;
  const copies = nodes.reduce((sum, node) => sum + node.copies, 0);
  const idle = total.reads === null;
  const up = nodes.length - down;
  let floorNote = below ? "some keys have fewer for now" : "every key has that many";
  if (!below && nodes.some((node) => node.region)) {
    floorNote = goal === "zone" ? "in one region if possible" : "spread over the regions";
    if (misplaced) floorNote = `moving, to survive a ${goal}`;
  }
  if (up < floor) floorNote = `only ${up} can be reached`;
  const alone = nodes.length === 1 && floor > 1;
  if (alone) floorNote = "a lone node holds the only copy";
  show(byId("tiles"),
    tile("Nodes up", `${up} of ${nodes.length}`, down ? `${down} down` : "all answer", down ? "bad" : ""),
    tile("Floor", plural(floor, "replica"), floorNote, below && !alone ? "bad" : ""),
    tile("Local reads", percent(total.local), `${plural(copies, "copy")} in memory`),
    tile("Read latency", duration(total.readMs), idle ? "measuring" : `${count(total.reads)} reads a second`),
    tile("Write latency", duration(total.writeMs), idle ? "measuring" : `${count(total.writes)} writes a second`),
    tile("Moves", count(total.moves), growth.to_hand_over ? `cells a second; ${percent(growth.to_hand_over)} of keys are yet to be evened out` : "cells a second"),
  );
}

// outlook says what works now, and what a further failure would do.
function outlook({ nests, unavailable, outlook: sentence }) {
  if (!unavailable) return `Every key is available. ${sentence}`;
  if (unavailable === nests) return "No key can be read or written.";
  return `About ${percent(unavailable / nests)} of the keys cannot be read or written. The others are available.`;
}

function showState(link, tone, problems) {
  byId("link").className = `pill ${tone}`;
  show(byId("link"), link);
  byId("problems").hidden = !problems.length;
  show(byId("problems"), problems.map((problem) => html("li", {}, problem)));
}

function showSilence(cause) {
  clearTimeout(silence);
  main.classList.add("stale");
  showState(lastContact ? `no contact since ${lastContact}` : "no contact", "bad", [`No status from this node: ${cause}`]);
}

function draw(status) {
  lastContact = new Date().toLocaleTimeString("en-GB");
  clearTimeout(silence);
  silence = setTimeout(showSilence, maxSilence, "it does not answer. What is shown below is out of date.");
  status.nodes.sort((a, b) => a.region.localeCompare(b.region)); // Each region's nodes are drawn side by side.
  history.add(status, performance.now());
  main.hidden = false;
  main.classList.remove("stale");
  show(byId("cluster"), `cluster ${status.cluster}`);
  showState("live", "good", status.problems ?? []);
  show(byId("outlook"), outlook(status));
  byId("outlook").classList.toggle("bad", status.unavailable > 0);
  noteDownNodes(status);
  drawTiles(status, history);
  drawCharts(history);
  drawSwarm(status, history);
  drawNodes(status);
  drawFeed(history);
}

// askForToken resolves when one has been entered.
function askForToken(refusal) {
  const [form, input] = [byId("login"), byId("token")];
  clearTimeout(silence);
  showState("locked", "warn", []);
  show(byId("login-error"), hasToken() && refusal);
  setToken("");
  [main.hidden, form.hidden] = [true, false];
  input.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      // A header cannot carry just any character, and no token has the others.
      setToken(input.value.trim().replace(/[^ -~]/g, "?"));
      input.value = "";
      byId("link").focus(); // The form is about to go.
      form.hidden = true;
      resolve();
    };
  });
}

addEventListener("resize", () => drawCharts(history));

for (;;) {
  const pause = new Promise((resolve) => setTimeout(resolve, interval));
  try {
    // With this timeout a silent member delays the status by 1 s, which is not yet a silence of this node.
    draw(await get("v1/status?timeout=2s"));
  } catch (error) {
    if (error.status === 401 || (error.status === 403 && hasToken())) {
      await askForToken(error.status === 401 ? "That is not a token of this cluster." : error.message);
      continue;
    }
    showSilence(error.message);
  }
  await pause;
}
