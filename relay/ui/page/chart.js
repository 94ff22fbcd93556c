import { byId, html, show, svg } from "./dom.js";

const HEIGHT = 140, LEFT = 52, TOP = 8, BOTTOM = 20;
const LONGEST_STEP = 15;

function roundedUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * [1, 2, 4, 6, 8, 10].find((step) => step * magnitude >= value);
}

// Draws the measure `id` of each sample, with a line for each name.
export function drawChart(id, { history, now }, dotClass, format) {
  const names = [...new Set(history.flatMap((sample) => Object.keys(sample[id])))].sort();
  const top = roundedUp(history.reduce((most, sample) => Math.max(most, ...Object.values(sample[id])), 1));
  const seconds = Math.min(Math.max(Math.ceil((now - (history[0]?.at ?? now)) / 60), 1), 5) * 60;
  const width = byId(id).clientWidth;
  const x = (time) => LEFT + (width - LEFT - 2) * (1 - (now - time) / seconds);
  const y = (value) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - value / top);

  const grid = [0, top / 2, top].flatMap((value) => [
    svg("line", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const times = [
    svg("text", { x: LEFT, y: HEIGHT - 4 }, `${seconds / 60} min ago`),
    svg("text", { x: width, y: HEIGHT - 4, "text-anchor": "end" }, "now"),
  ];
  const line = (name) => {
    const samples = history.filter((sample) => Object.hasOwn(sample[id], name) && now - sample.at <= seconds);
    // The line breaks where nothing was reported.
    const joins = (index) => index > 0 && samples[index].at - samples[index - 1].at < LONGEST_STEP;
    const steps = samples.map((sample, index) => `${joins(index) ? "L" : "M"}${x(sample.at)},${y(sample[id][name])}`);
    return svg("path", { class: dotClass(name), d: steps.join("") });
  };
  const key = (name) => html("span", {}, html("i", { class: `dot ${dotClass(name)}` }), name);
  show(
    id,
    svg("svg", { width: "100%", height: HEIGHT, role: "img", "aria-label": `Chart of ${id}` }, ...grid, ...times, ...names.map(line)),
    html("div", { class: "legend" }, ...names.map(key)),
  );
}
