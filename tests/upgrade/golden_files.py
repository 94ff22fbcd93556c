"""Saves a pipeline's tables and topics to a golden file, and loads such a file into other servers.

Bytes are kept as Latin-1 text, so that the files can be read and searched. Loading changes only what
belongs to one set-up: its unique name, the servers' and topics' ids, digests of those, and the binlog place.
"""

import hashlib
import json
import re
from base64 import b64encode
from pathlib import Path

from confluent_kafka import Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource, NewTopic, OffsetSpec

from tests.support.database import quoted
from tests.support.waiting import TIMEOUT

FOLDER = Path(__file__).with_name("golden")
STATUS_TOPIC = "relay.status"


def save(pipeline, file):
    admin = _admin(pipeline)
    names = pipeline.topics.names(pipeline.name)
    reports = {
        record.key: _saved_record(record)
        for record in pipeline.topics.read(STATUS_TOPIC)
        if pipeline.name.encode() in record.key
    }
    golden = {
        "name": pipeline.name,
        "identity": _identity(pipeline, admin),
        "databases": {role: _saved_tables(db) for role, db in pipeline.databases.items()},
        "topics": {name: _saved_topic(pipeline, admin, name) for name in names},
        "reports": list(reports.values()),
    }
    (FOLDER / file).write_text(json.dumps(golden, indent=1) + "\n")


def read(file):
    return json.loads((FOLDER / file).read_text())


def load_file(pipeline, file):
    """Returns what was loaded."""
    golden, admin = read(file), _admin(pipeline)
    golden = _replaced(golden, {golden["name"]: pipeline.name})
    here = _identity(pipeline, admin)
    golden = _replaced(golden, {golden["identity"][key]: here[key] for key in here} | _schema_ids(golden))
    golden = _replaced(golden, _create_topics(pipeline, admin, golden["topics"]))
    for role, tables in golden["databases"].items():
        _load_tables(pipeline.databases[role], tables)
    if "shop" in pipeline.databases:
        _move_to_binlog_end(golden["topics"][f"relay.{pipeline.relay_name}.position"], pipeline.shop)
    _load_records(pipeline, golden["topics"])
    return golden


def load_reports(pipeline, reports, teardown):
    """Other tests share the topic, so the reports are removed afterwards."""
    pipeline.ok("topics", "create", STATUS_TOPIC, "--if-not-exists", "--config", "cleanup.policy=compact")
    records = [{"key": _bytes(each["key"]), "value": _bytes(each["value"])} for each in reports]
    teardown.callback(pipeline.topics.write, STATUS_TOPIC, [{"key": each["key"]} for each in records])
    pipeline.topics.write(STATUS_TOPIC, records)


def compact_json(value):
    return json.dumps(value, separators=(",", ":"))


def _text(value):
    return None if value is None else value.decode("latin-1")


def _bytes(text):
    return None if text is None else text.encode("latin-1")


def _admin(pipeline):
    return AdminClient({"bootstrap.servers": pipeline.kafka.bootstrap, "log_level": 0})


def _digest(value, length):
    return hashlib.sha256(compact_json(value).encode()).hexdigest()[:length]


def _identity(pipeline, admin):
    if "shop" in pipeline.databases:
        return {"server": pipeline.shop.scalar("SELECT @@server_uuid")}
    cluster = admin.list_topics(timeout=TIMEOUT).cluster_id
    return {"replay": _digest([cluster, pipeline.topic, pipeline.copy, {}], 12)}


def _schema_ids(golden):
    """A schema's id is a digest that covers its database's name."""
    return {
        record["key"].removeprefix("schema "): _digest(json.loads(record["value"])["schema"], 16)
        for name, topic in golden["topics"].items()
        if name.endswith(".schema")
        for record in topic["partitions"][0]
        if record["key"].startswith("schema ")
    }


def _replaced(golden, replacements):
    def replace(text):
        for old, new in replacements.items():
            text = text.replace(old, new)
        return text

    text = json.dumps(golden)
    # A dead letter keeps its record's header in base64.
    for header in set(re.findall(r'"cdc": "(.*?)"', text)):
        text = text.replace(*(b64encode(each.encode()).decode() for each in (header, replace(header))))
    return json.loads(replace(text))


def _saved_tables(db):
    tables = {}
    for table in db.column("SHOW TABLES"):
        columns = db.column(
            "SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() "
            "AND table_name = %s AND generation_expression = '' ORDER BY ordinal_position",
            [table],
        )
        rows = db.query(f"SELECT {', '.join(map(quoted, columns))} FROM {quoted(table)}")
        tables[table] = {
            "definition": db.query(f"SHOW CREATE TABLE {quoted(table)}")[0][1],
            "rows": [dict(zip(columns, map(_saved_value, row), strict=True)) for row in rows],
        }
    return tables


def _saved_value(value):
    if isinstance(value, bytes):
        return {"bytes": _text(value)}
    return value if value is None or isinstance(value, int) else str(value)


def _load_tables(db, tables):
    for name, table in tables.items():
        db.execute(table["definition"])
        if rows := table["rows"]:
            columns, marks = ", ".join(map(quoted, rows[0])), ", ".join(["%s"] * len(rows[0]))
            db.execute_many(
                f"INSERT INTO {quoted(name)} ({columns}) VALUES ({marks})",
                [[_bytes(v["bytes"]) if isinstance(v, dict) else v for v in row.values()] for row in rows],
            )


def _describe(admin, names):
    return {name: found.result() for name, found in admin.describe_topics(TopicCollection(names)).items()}


def _saved_topic(pipeline, admin, name):
    description = _describe(admin, [name])[name]
    [config] = admin.describe_configs([ConfigResource("topic", name)]).values()
    partitions = [[] for _ in description.partitions]
    for record in pipeline.topics.read(name):
        partitions[record.partition].append({"offset": record.offset, **_saved_record(record)})
    is_own = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
    return {
        "id": str(description.topic_id),
        "config": {key: entry.value for key, entry in config.result().items() if entry.source == is_own},
        "partitions": partitions,
        "ends": [_end(admin, name, number) for number in range(len(partitions))],
    }


def _end(admin, topic, partition):
    [found] = admin.list_offsets({TopicPartition(topic, partition): OffsetSpec.latest()}).values()
    return found.result().offset


def _saved_record(record):
    headers = {name: _text(value) for name, value in record.headers}
    return {"key": _text(record.key), "value": _text(record.value), "headers": headers}


def _create_topics(pipeline, admin, topics):
    """Returns the new ids by the old."""
    wanted = [NewTopic(name, len(each["partitions"]), config=each["config"]) for name, each in topics.items()]
    for created in admin.create_topics(wanted).values():
        created.result()
    pipeline.topics.admin.wait_for_topics(list(topics), timeout_ms=TIMEOUT * 1000)
    return {topics[name]["id"]: str(found.topic_id) for name, found in _describe(admin, list(topics)).items()}


def _move_to_binlog_end(position_topic, db):
    """The tables were saved with every change published, so the end is the same place."""
    file, offset, *_ = db.query("SHOW BINARY LOG STATUS")[0]
    # Other tests' transactions may be in the binlog, and not yet in gtid_executed.
    committing = db.scalar("SELECT REGEXP_REPLACE(@@global.gtid_owned, '#[0-9]+', '')")
    db.query("SELECT WAIT_FOR_EXECUTED_GTID_SET(%s, 5)", [committing])
    gtids = db.scalar("SELECT @@global.gtid_executed")
    last = position_topic["partitions"][0][-1]
    stored = json.loads(last["value"])
    stored["position"]["stream"].update(file=file, offset=offset, gtids=gtids)
    stored["position"]["stream"].pop("file_created", None)
    last["value"] = compact_json(stored)


def _load_records(pipeline, topics):
    """Each record gets its old offset. Offsets without one held markers or aborted records, and do again."""
    transactions = {
        (name, number): list(_transactions(records, topic["ends"][number]))
        for name, topic in topics.items()
        for number, records in enumerate(topic["partitions"])
    }
    settings = {"bootstrap.servers": pipeline.kafka.bootstrap, "log_level": 0, "retry.backoff.ms": 10}
    plain, producer = Producer(settings), Producer(settings | {"transactional.id": pipeline.name})
    for client in (plain, producer):
        client.list_topics(timeout=TIMEOUT)
    producer.init_transactions(TIMEOUT)
    while any(transactions.values()):
        for ending in ("commit", "abort", None):
            due = {at: left.pop(0)[1] for at, left in transactions.items() if left and left[0][0] == ending}
            if due and ending:
                producer.begin_transaction()
                _produce(producer, due)
                getattr(producer, f"{ending}_transaction")(TIMEOUT)
            elif due:
                _produce(plain, due)


def _transactions(records, end):
    """One partition's, each as its ending and its records. The ending is None outside a transaction."""
    run, next_offset = [], 0
    for record in [*records, {"offset": end}]:
        unused = record["offset"] - next_offset
        if run and unused:
            yield "commit", run
            run, unused = [], unused - 1
        if unused:
            assert unused > 1, "A marker without a record cannot be written again. Record the files anew."
            yield "abort", [{"key": "aborted", "value": "aborted", "headers": {}}] * (unused - 1)
        run.append(record)
        next_offset = record["offset"] + 1
    if run[:-1]:
        yield None, run[:-1]


def _produce(producer, records_by_partition):
    for (topic, partition), records in records_by_partition.items():
        for record in records:
            headers = {name: _bytes(value) for name, value in record["headers"].items()}
            producer.produce(
                topic, _bytes(record["value"]), _bytes(record["key"]), partition, headers=headers
            )
    assert producer.flush(TIMEOUT) == 0
