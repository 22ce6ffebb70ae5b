// Builders of elements, and formats of numbers. A string child is always text.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child));
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("ant").namespaceURI, tag), attributes, children);

// show gives a node these children, and changes only what differs. That keeps the
// focus and a selection, and keeps a screen reader from repeating an alert.
export const show = (node, ...children) => update(node, fill(node.cloneNode(false), {}, children));

function update(node, model) {
  const wanted = [...model.childNodes];
  while (node.childNodes.length > wanted.length) node.lastChild.remove();
  for (const [i, next] of wanted.entries()) {
    const old = node.childNodes[i];
    if (!old) node.append(next);
    else if (old instanceof Text && next instanceof Text) updateText(old, next.data);
    else if (old.cloneNode(false).isEqualNode(next.cloneNode(false))) update(old, next);
    else old.replaceWith(next);
  }
}

function updateText(node, text) {
  if (node.data === text) return;
  const most = Math.min(node.length, text.length);
  let [head, tail] = [0, 0]; // How much is the same at each end.
  while (head < most && node.data[head] === text[head]) head++;
  while (head + tail < most && node.data.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, node.length - head - tail, text.slice(head, text.length - tail));
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });

// Each format takes null for "not measured".
const orDash = (format) => (value) => (value === null ? "–" : format(value));

export const count = orDash((n) => (n < 1e5 ? whole : compact).format(n));
export const decimal = orDash((n) => (n < 100 ? short : whole).format(n));
export const percent = orDash((share) => `${Math.floor(share * 100 + 1e-6)}%`);
export const plural = (n, noun) => `${count(n)} ${n === 1 ? noun : noun.replace(/y$/, "ie") + "s"}`;

export const duration = orDash((ms) => {
  if (ms === 0) return "0";
  if (ms < 1) return `${decimal(ms * 1000)} µs`;
  return ms < 1000 ? `${decimal(ms)} ms` : `${decimal(ms / 1000)} s`;
});

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${decimal(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
