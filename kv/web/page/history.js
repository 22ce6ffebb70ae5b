// Turns successive statuses into rates and news. Nothing here touches the page.

export const span = 120_000; // How many milliseconds are remembered.
export const maxSilence = 2500; // More milliseconds than this between two statuses mean that contact was lost.

const counters = ["reads", "local_reads", "writes", "read_time", "write_time", "copies_taken", "moves_in"];
const ratio = (part, whole) => (whole > 0 ? part / whole : null);

// growth returns what a node counted between two reports, or null if that cannot
// be known: it has restarted, or the earlier report holds nothing.
function growth(before, after) {
  if (!before || before.state === "down" || after.state === "down" || !before.max_slots) return null;
  const entries = counters.map((name) => [name, after.stats[name] - before.stats[name]]);
  return entries.every(([, grown]) => grown >= 0) ? Object.fromEntries(entries) : null;
}

function rates(growths, seconds) {
  const sum = (name) => growths.reduce((total, grown) => total + grown[name], 0);
  const perSecond = (name) => (growths.length ? sum(name) / seconds : null);
  return {
    reads: perSecond("reads"),
    writes: perSecond("writes"),
    copies: perSecond("copies_taken"),
    moves: perSecond("moves_in"),
    local: ratio(sum("local_reads"), sum("reads")),
    readMs: ratio(sum("read_time") / 1e6, sum("reads")),
    writeMs: ratio(sum("write_time") / 1e6, sum("writes")),
  };
}

export class History {
  points = []; // The cluster's rates, oldest first, each with its time.
  total = rates([], 1);
  news = []; // The activity that the last status brought, oldest first, each with its node.
  #byNode = new Map();
  #reports = new Map();
  #seen = new Map();
  #time = 0;

  ratesOf(name) {
    return this.#byNode.get(name) ?? rates([], 1);
  }

  add(status, time) {
    const seconds = (time - this.#time) / 1000;
    if (time - this.#time > maxSilence) this.#reports.clear(); // Nothing is known of the gap.
    const growths = [];
    this.#byNode.clear();
    this.news = [];
    for (const node of status.nodes) {
      const grown = growth(this.#reports.get(node.name), node);
      if (grown) {
        growths.push(grown);
        this.#byNode.set(node.name, rates([grown], seconds));
      }
      this.#collectNews(node);
    }
    this.news.sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
    this.total = rates(growths, seconds);
    this.points = [...this.points.filter((point) => point.time >= time - span), { time, ...this.total }];
    this.#reports = new Map(status.nodes.map((node) => [node.name, node]));
    this.#time = time;
  }

  #collectNews(node) {
    if (!node.recent?.length) return;
    // A restart begins the numbers again, so the time is part of the identity.
    const id = (activity) => `${activity.seq} ${activity.time}`;
    const seen = this.#seen.get(node.name);
    for (const activity of node.recent) {
      if (!seen?.has(id(activity))) this.news.push({ ...activity, node: node.name });
    }
    this.#seen.set(node.name, new Set(node.recent.map(id)));
  }
}
