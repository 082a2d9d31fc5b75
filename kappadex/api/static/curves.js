// The three curves. A legend shows the latest values, or those under the pointer.

import { byId, duration, h, number } from "./page.js";

const WIDTH = 300;
const HEIGHT = 100;
const calls = (outcome) => (point) => point.calls_per_second[outcome];
const CHARTS = {
  lag: {
    title: "Lag",
    format: number,
    least: 10,
    series: [["Documents to build", "blue", (p) => p.pending], ["Events to accept", "teal", (p) => p.lag_events]],
  },
  freshness: {
    title: "Freshness",
    format: duration,
    least: 0.1,
    series: [
      ["Edits, p95", "blue", (p) => p.edit_seconds],
      ["Deletes, p95", "teal", (p) => p.delete_seconds],
      ["Oldest waiting", "amber", (p) => p.oldest_wait_seconds],
    ],
  },
  embedder: {
    title: "Embedder",
    format: number,
    least: 1,
    series: [["Succeeded", "blue", calls("ok")], ["Throttled", "amber", calls("throttled")], ["Failed", "red", calls("error")]],
  },
};

export function showCurves({ points, edit_seconds, delete_seconds }) {
  const captions = {
    lag: "not yet searchable",
    freshness: `objectives: ${duration(edit_seconds)}, deletes ${duration(delete_seconds)}`,
    embedder: "calls a second",
  };
  for (const [id, chart] of Object.entries(CHARTS)) {
    const inspected = matchMedia("(hover: hover)").matches && byId(id).querySelector("svg:hover");
    if (points.length && !inspected) draw(byId(id), chart, captions[id], points);
  }
}

function draw(card, { title, format, least, series }, caption, points) {
  const end = points.at(-1).at;
  const span = Math.max(60, end - points[0].at);
  const top = roundUp(Math.max(least, ...series.flatMap(([, , read]) => points.map((p) => read(p) ?? 0))));
  const x = (point) => (WIDTH * (1 - (end - point.at) / span)).toFixed(1);
  const y = (value) => (HEIGHT * (1 - value / top)).toFixed(1);

  const plot = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title });
  plot.append(svg("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((at) => `M0 ${at}H${WIDTH}`).join("") }));
  for (const [, tone, read] of [...series].reverse()) {
    // A moment without a value is a gap in the line, and a value between gaps is a dot.
    const steps = points.map((p, n) =>
      read(p) === null ? "" : `${n && read(points[n - 1]) !== null ? "L" : "M"}${x(p)} ${y(read(p))}h0`);
    plot.append(svg("path", { class: tone, d: steps.join("") }));
  }
  const cursor = plot.appendChild(svg("path", { class: "cursor" }));

  const legend = h("dl.legend");
  const tell = (valueOf) => legend.replaceChildren(...series.map(([name, tone, read]) => {
    const value = valueOf(read) ?? null;
    return h(`div.${tone}`, h("dt", name), h("dd", value === null ? "–" : format(value)));
  }));
  const latest = (read) => points.map(read).findLast((value) => value !== null);
  tell(latest);
  plot.addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const at = end - span * (1 - (event.clientX - box.left) / box.width);
    const near = points.reduce((a, b) => (Math.abs(b.at - at) < Math.abs(a.at - at) ? b : a));
    cursor.setAttribute("d", `M${x(near)} 0V${HEIGHT}`);
    tell((read) => read(near));
  });

  const labels = (name, texts) => h(`div.${name}`, texts.map((text) => h("span", text)));
  card.replaceChildren(
    h("h2", title, h("span.muted", caption)),
    legend,
    h("div.plot", labels("y", [top, top / 2, 0].map(format)), plot, labels("x", [`${duration(span)} ago`, "now"])),
  );
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value);
}

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}
