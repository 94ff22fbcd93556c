// Strings only ever become text nodes, so nothing in a record can become markup.

export const byId = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== null && child !== false));
  return node;
}

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const empty = (text) => html("p", { class: "empty" }, text);

// Messages put commands between backticks.
export const prose = (text) => html("span", {}, ...text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part)));

// What has not changed is left alone, and so keeps its focus and its selected text.
export function show(id, ...nodes) {
  const present = byId(id).childNodes;
  if (present.length !== nodes.length || nodes.some((node, index) => !node.isEqualNode(present[index]))) {
    byId(id).replaceChildren(...nodes);
  }
}

// A column is [heading, cell of a row, class].
export function table(columns, rows, { onChoose, isChosen = () => false } = {}) {
  const line = (row) => {
    const node = html("tr", {}, ...columns.map(([, cell, style = ""]) => html("td", { class: style }, cell(row) ?? "–")));
    if (isChosen(row)) node.setAttribute("aria-current", "true");
    if (onChoose) {
      node.tabIndex = 0;
      node.onclick = () => onChoose(row);
      node.onkeyup = (event) => event.key === "Enter" && onChoose(row);
    }
    return node;
  };
  const headings = columns.map(([heading, , style = ""]) => html("th", { class: style }, heading));
  return html("table", {}, html("thead", {}, html("tr", {}, ...headings)), html("tbody", {}, ...rows.map(line)));
}

export const whole = (number) => (number === null ? null : Math.round(number).toLocaleString("en"));

export const compact = (number) => number.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function span(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${compact(seconds)} s`;
  return seconds < 7200 ? `${compact(seconds / 60)} min` : `${compact(seconds / 3600)} h`;
}
