// The charts of local reads and latency over time.

import { byId, duration, percent, svg } from "./dom.js";
import { span } from "./history.js";

const margin = { left: 48, right: 4, top: 6, bottom: 18 };

// roundUp returns the least of 1, 2, 4, 6, 8, 10, 20... that reaches value.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value);
}

// stretches splits the points where nothing was measured, so that a line has a gap there.
function stretches(points, field) {
  const out = [[]];
  for (const point of points) {
    if (point[field] === null) out.push([]);
    else out.at(-1).push(point);
  }
  return out.filter((stretch) => stretch.length);
}

function draw(chart, points, series, top, format) {
  const { width, height } = chart.getBoundingClientRect();
  const now = points.at(-1).time;
  const shown = Math.min(span, Math.max(1, Math.ceil((now - points[0].time) / 10_000)) * 10_000);
  const x = (time) => width - margin.right - ((now - time) / shown) * (width - margin.left - margin.right);
  const y = (value) => height - margin.bottom - (value / top) * (height - margin.top - margin.bottom);

  const parts = [0, top / 2, top].flatMap((value) => [
    svg("line", { class: "rule", x1: margin.left, x2: x(now), y1: y(value), y2: y(value) }),
    svg("text", { class: "end", x: margin.left - 8, y: y(value) + 4 }, format(value)),
  ]);
  for (const [ago, anchor] of [[shown, ""], [shown / 2, "middle"], [0, "end"]]) {
    parts.push(svg("text", { class: anchor, x: x(now - ago), y: height - 2 }, ago ? `${ago / 1000} s ago` : "now"));
  }
  for (const [field, colour] of Object.entries(series)) {
    for (const stretch of stretches(points, field)) {
      const line = `M${stretch.map((point) => `${x(point.time)},${y(point[field])}`).join("L")}h0`;
      parts.push(
        svg("path", { class: `area ${colour}`, d: `${line}V${y(0)}H${x(stretch[0].time)}Z` }),
        svg("path", { class: `line ${colour}`, d: line }),
      );
    }
  }
  chart.replaceChildren(...parts);
}

export function drawCharts({ points }) {
  if (!points.length) return;
  draw(byId("local-chart"), points, { local: "good" }, 1, percent);
  const slowest = Math.max(0.1, ...points.flatMap((point) => [point.readMs, point.writeMs]));
  draw(byId("latency-chart"), points, { writeMs: "move", readMs: "copy" }, roundUp(slowest), duration);
}
