import { drawChart } from "./chart.js";
import { byId, compact, counted, empty, html, prose, show, span, whole } from "./dom.js";

const COLOURS = 6;

const badge = (healthy, text) => html("span", { class: `badge ${healthy ? "good" : "bad"}` }, text);

function figures(relay) {
  const own = {
    outbox: ["Open gaps", relay.open_gaps],
    cdc: ["Snapshots", relay.snapshots_due],
    sink: ["Dead letters", relay.dead_letters],
  }[relay.kind];
  return [
    ["Rate", `${whole(relay.records_per_second)}/s`],
    ["Backlog", relay.backlog === null ? "–" : `${compact(relay.backlog)} ${relay.backlog_unit}`],
    ["Oldest", relay.oldest_pending_seconds ? span(relay.oldest_pending_seconds) : "–"],
    [own[0], whole(own[1])],
  ].map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value)));
}

function card(relay, now, dotClass) {
  const standbys = relay.standbys.length ? ` + ${relay.standbys.length} standby` : "";
  const where = relay.working.length > 1 ? counted(relay.working.length, "member") : (relay.working[0] ?? "");
  const snapshot = ([table, [done, expected]]) =>
    html("p", {}, html("progress", { value: done, max: Math.max(done, expected, 1) }), `${table}: ${whole(done)} ${done === 1 ? "row" : "rows"}`);
  const erred = relay.last_error !== null && relay.last_error !== relay.problem;
  return html(
    "article",
    { class: "card node" },
    html(
      "h3",
      {},
      html("i", { class: `dot ${dotClass(relay.name)}` }),
      relay.name,
      html("small", {}, where + standbys),
      badge(relay.healthy, relay.state),
    ),
    html("dl", {}, ...figures(relay)),
    relay.problem && html("p", { class: "error" }, prose(relay.problem)),
    ...Object.entries(relay.snapshots).slice(0, 3).map(snapshot),
    ...relay.notices.map((notice) => html("p", {}, prose(notice))),
    erred && html("p", { class: "empty" }, `Last error, ${span(now - relay.last_error_at)} ago: ${relay.last_error}`),
  );
}

export function showOutage(text) {
  byId("outage").hidden = !text;
  byId("outage").textContent = text;
  byId("pipeline").classList.toggle("stale", Boolean(text));
  if (text) show("verdict", badge(false, "No live data"));
}

export function showPipeline(pipeline) {
  const { relays, now } = pipeline;
  const dotClass = (name) => `series-${Math.max(relays.findIndex((relay) => relay.name === name), 0) % COLOURS}`;
  const side = (id, flow, members, none) => {
    show(id, ...(members.length ? members.map((relay) => card(relay, now, dotClass)) : [html("div", { class: "card" }, empty(none))]));
    byId(flow).textContent = `${compact(Math.round(members.reduce((sum, relay) => sum + relay.records_per_second, 0)))}/s`;
  };
  side("relays", "inflow", relays.filter((relay) => relay.kind !== "sink"), "No relay has reported. Start relay outbox or relay cdc.");
  side("sinks", "outflow", relays.filter((relay) => relay.kind === "sink"), "No sink has reported.");
  byId("brokers").textContent = pipeline.brokers;
  drawChart("rate", pipeline, dotClass, compact);
  drawChart("lag", pipeline, dotClass, span);

  const ailing = relays.filter((relay) => !relay.healthy).length;
  const verdict = ailing ? `${ailing} of ${relays.length} ${ailing === 1 ? "needs" : "need"} attention` : "All healthy";
  if (!pipeline.outage) show("verdict", relays.length ? badge(!ailing, verdict) : badge(false, "Nothing is running"));
  showOutage(pipeline.outage);
}
