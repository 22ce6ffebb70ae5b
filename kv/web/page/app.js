// Asks for the status once a second, and hands it to each part of the page.

import { get, hasToken, setToken } from "./api.js";
import { drawCharts } from "./charts.js";
import { byId, count, duration, html, percent, plural, show } from "./dom.js";
import { drawFeed } from "./feed.js";
import { History } from "./history.js";
import { drawNodes } from "./nodes.js";
import { drawSwarm } from "./swarm.js";

const interval = 1000;
const main = document.querySelector("main");
const history = new History();

const tile = (name, value, note, tone = "") =>
  html("div", { class: "card" }, html("dt", {}, name), html("dd", { class: `value ${tone}` }, value), html("dd", { class: "note" }, note));

function drawTiles({ nodes, floor, nests, below_floor: below }, { total }) {
  const down = nodes.filter((node) => node.state === "down").length;
  const copies = nodes.reduce((sum, node) => sum + node.copies, 0);
  const idle = total.reads === null;
  let floorNote = below ? `${below} of ${nests} nests lack it` : `met by ${plural(nests, "nest")}`;
  const alone = nodes.length === 1 && floor > 1;
  if (alone) floorNote = "a lone node holds the only copy";
  show(byId("tiles"),
    tile("Nodes up", `${nodes.length - down} of ${nodes.length}`, down ? `${down} down` : "all answer", down ? "bad" : ""),
    tile("Floor", plural(floor, "replica"), floorNote, below && !alone ? "bad" : ""),
    tile("Local reads", percent(total.local), `${plural(copies, "copy")} in memory`),
    tile("Read latency", duration(total.readMs), idle ? "measuring" : `${count(total.reads)} reads a second`),
    tile("Write latency", duration(total.writeMs), idle ? "measuring" : `${count(total.writes)} writes a second`),
    tile("Moves", count(total.moves), "cells a second"),
  );
}

function showState(link, tone, problems) {
  byId("link").className = `pill ${tone}`;
  show(byId("link"), link);
  byId("problems").hidden = !problems.length;
  show(byId("problems"), problems.map((problem) => html("li", {}, problem)));
}

function draw(status) {
  history.add(status, performance.now());
  main.hidden = false;
  main.classList.remove("stale");
  show(byId("cluster"), `cluster ${status.cluster}`);
  showState("live", "good", status.problems ?? []);
  drawTiles(status, history);
  drawCharts(history);
  drawSwarm(status, history);
  drawNodes(status);
  drawFeed(history);
}

// askForToken resolves when one has been entered.
function askForToken() {
  const [form, input] = [byId("login"), byId("token")];
  showState("locked", "warn", []);
  show(byId("login-error"), hasToken() && "That is not a token of this cluster.");
  setToken("");
  [main.hidden, form.hidden] = [true, false];
  input.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      // A header cannot carry just any character, and no token has the others.
      setToken(input.value.trim().replace(/[^ -~]/g, "?"));
      input.value = "";
      form.hidden = true;
      resolve();
    };
  });
}

addEventListener("resize", () => drawCharts(history));

for (;;) {
  const pause = new Promise((resolve) => setTimeout(resolve, interval));
  try {
    draw(await get("v1/status"));
  } catch (error) {
    if (error.status === 401) {
      await askForToken();
      continue;
    }
    main.classList.add("stale");
    showState("retrying", "bad", [`No status from this node: ${error.message}`]);
  }
  await pause;
}
