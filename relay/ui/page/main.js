import { byId, counted, empty, html, prose, show, table, whole } from "./dom.js";
import { showOutage, showPipeline } from "./pipeline.js";

const MOST_TOPICS = 500;
const chosen = { name: null, partition: "" };
let topics = [];

async function get(path, query = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`).catch(() => {
    throw new Error("relay ui does not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const failIn = (id) => (error) => show(id, html("p", { class: "error" }, error.message));

// A round starts only after the last has ended, so a slow cluster gets no pile of requests.
async function repeat(seconds, load, fail) {
  if (!document.hidden) await load().catch(fail);
  setTimeout(() => repeat(seconds, load, fail), seconds * 1000);
}

const text = (bytes) => (bytes === null ? "null" : typeof bytes === "string" ? bytes : `base64:${bytes.base64}`);

function openDetail(title, fields) {
  byId("detail-title").textContent = title;
  show("detail-body", ...fields.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
  byId("detail").showModal();
}

function openRecord(record) {
  openDetail(`${record.topic}, partition ${record.partition}, offset ${record.offset}`, [
    ["Time", new Date(record.timestamp).toLocaleString()],
    ["Key", text(record.key)],
    ["Headers", record.headers.map(([name, value]) => `${name}: ${text(value)}`).join("\n") || "none"],
    // Never parsed, because that would round large numbers.
    ["Value", text(record.value)],
  ]);
}

function choose(name, partition = "") {
  Object.assign(chosen, { name, partition });
  byId("chosen").textContent = name;
  showTopics();
  show("records", empty("Reading…"));
  loadRecords().catch(failIn("records"));
}

function showTopics() {
  const wanted = byId("filter").value.trim().toLowerCase();
  const found = topics.filter((topic) => topic.name.toLowerCase().includes(wanted));
  const columns = [
    ["Name", (topic) => html("span", { title: topic.name }, topic.name), "wide"],
    ["Partitions", (topic) => topic.partitions, "number"],
    ["Replicas", (topic) => topic.replication_factor, "number"],
  ];
  const behaviour = { onChoose: (topic) => choose(topic.name), isChosen: (topic) => topic.name === chosen.name };
  const more = found.length > MOST_TOPICS ? [empty(`Filter to see the other ${whole(found.length - MOST_TOPICS)}.`)] : [];
  show("topics", found.length ? table(columns, found.slice(0, MOST_TOPICS), behaviour) : empty("No topics."), ...more);
}

async function loadTopics() {
  topics = await get("topics");
  byId("size").textContent = counted(topics.length, "topic");
  if (chosen.name === null && topics.length) choose(topics[0].name);
  showTopics();
}

function partitionButton(value, label, attributes = {}) {
  const button = html("button", { "aria-pressed": chosen.partition === value, ...attributes }, label);
  button.onclick = () => choose(chosen.name, value);
  return button;
}

function partitionButtons({ partition, leader, replicas, in_sync, first_offset, end_offset }) {
  const state = leader === null ? "no leader" : `offsets ${whole(first_offset)}–${whole(end_offset)}`;
  const attributes = {
    title: `Leader ${leader ?? "none"}; replicas in sync: ${in_sync.length} of ${replicas.length}`,
    class: leader === null || in_sync.length < replicas.length ? "bad" : "",
  };
  return partitionButton(String(partition), `${partition}: ${state}`, attributes);
}

async function loadRecords() {
  const asked = { ...chosen };
  const isCurrent = () => asked.name === chosen.name && asked.partition === chosen.partition;
  const topic = await get("topic", asked);
  if (!isCurrent()) return;
  show("partitions", partitionButton("", "All partitions"), ...topic.partitions.map(partitionButtons));
  const records = await get("records", asked);
  if (!isCurrent()) return;
  const columns = [
    ["Time", (record) => new Date(record.timestamp).toLocaleTimeString("en-GB")],
    ["Partition", (record) => record.partition, "number"],
    ["Offset", (record) => whole(record.offset), "number"],
    ["Key", (record) => text(record.key).slice(0, 100), "code"],
    ["Value", (record) => text(record.value).slice(0, 300), "code wide"],
  ];
  show("records", records.length ? table(columns, records, { onChoose: openRecord }) : empty("No recent committed records."));
}

async function loadGroups() {
  const { total, groups, command } = await get("groups");
  const columns = [
    ["Name", (group) => group.name, "wide"],
    ["State", (group) => group.state],
    ["Members", (group) => group.members.length, "number"],
    ["Partitions", (group) => group.partitions.length, "number"],
    ["Lag", (group) => (group.partitions.some((each) => each.lag !== null) ? whole(group.lag) : null), "number"],
  ];
  const lagOf = (each) => `offset ${each.offset ?? "none"} of ${each.end_offset}, lag ${each.lag ?? "unknown"}`;
  const onChoose = (group) => openDetail(group.name, group.partitions.map((each) => [`${each.topic}, partition ${each.partition}`, lagOf(each)]));
  const more = total > groups.length ? [empty(`To see all ${whole(total)}, run: ${command}`)] : [];
  show("groups", groups.length ? table(columns, groups, { onChoose }) : empty("No consumer groups."), ...more);
}

async function loadLetters() {
  const letters = await get("dead-letters");
  if (letters === null) return show("letters", empty("To list them, start relay ui with the sink's database as --db."));
  const columns = [
    ["Id", (letter) => letter.id, "number"],
    ["Topic", (letter) => letter.topic],
    ["Key", (letter) => text(letter.key).slice(0, 100), "code"],
    ["Cause", (letter) => prose(letter.cause), "wide"],
  ];
  const onChoose = (letter) =>
    openDetail(`Dead letter ${letter.id}`, [
      ["Group", letter.group],
      ["Record", `${letter.topic}, partition ${letter.partition}, offset ${letter.offset}`],
      ["Key", text(letter.key)],
      ["Failed", new Date(letter.failed_at).toLocaleString()],
      ["Cause", letter.cause],
      ["Its value", letter.command],
    ]);
  show("letters", letters.length ? table(columns, letters, { onChoose }) : empty("None."));
}

byId("filter").oninput = showTopics;
byId("close").onclick = () => byId("detail").close();
repeat(2, async () => showPipeline(await get("pipeline")), (error) => showOutage(error.message));
repeat(10, loadTopics, failIn("topics"));
repeat(3, async () => chosen.name !== null && byId("follow").checked && loadRecords(), failIn("records"));
repeat(5, loadGroups, failIn("groups"));
repeat(5, loadLetters, failIn("letters"));
