"""Runs one case through real Debezium and through the relay, and compares their topics.

Debezium's records are kept under .run/debezium, so a case needs its JVM only when it is new or has changed.
"""

import hashlib
import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from scripts.servers.cleanup import clean_kafka, clean_mysql
from scripts.servers.debezium import VERSION, WITHOUT_SCHEMAS, Debezium, mysql_source
from scripts.servers.kafka import write_properties
from scripts.servers.mysql import MySQL
from tests.support.connectors import import_connector
from tests.support.database import Database
from tests.support.topics import Topics
from tests.support.waiting import wait_until

CACHE = Path(__file__).parents[2] / ".run" / "debezium"
# Stands for the database's name and the topic prefix, in SQL, settings, options and results. A real name
# has the same length. Every topic of a case must contain it.
NAME = "the_subject"
# Among a case's `changes`: the relay drains here. Otherwise it reads them only after the last one.
CATCH_UP = "DO 0"
# Connect's default. The relay publishes a stored NULL, where the converter would write the column's default.
WITH_SCHEMAS = Debezium.with_schemas() | {
    f"{part}.converter.replace.null.with.default": "false" for part in ("key", "value")
}

_SESSION = "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00', NAMES utf8mb4"
# The two read different servers at different times.
_TIMES = ("ts_ms", "ts_us", "ts_ns")
_PLACE = (*_TIMES, "version", "server_id", "gtid", "file", "pos", "thread")


class Record(NamedTuple):
    key: Any
    value: Any
    headers: dict[str, bytes | None]


@dataclass(frozen=True)
class Case:
    tables: Sequence[str]
    """SQL that runs before the snapshot."""
    changes: Sequence[str]
    """SQL that runs while Debezium streams. The last statement must change just one captured row."""
    connector: Mapping[str, object] = field(default_factory=dict)
    """Beyond `Debezium.mysql_source`. The worker writes JSON without schemas."""
    options: Sequence[str] = ()
    """For `relay cdc`, in place of what `relay import-debezium` makes of the connector."""
    adjust: Callable[[str, Record], Record] = lambda topic, record: record
    """Blanks a known difference in a parsed record. It gets both sides."""


class Peer:
    """Debezium and a MySQL of its own, since its snapshots lock the server. Both start on first use."""

    def __init__(self, kafka, new_directory):
        self.name = _new_name()
        self._kafka = kafka
        self._new_directory = new_directory

    @cached_property
    def mysql(self):
        return MySQL(self._new_directory()).start()

    @cached_property
    def worker(self):
        return Debezium(self._new_directory(), self._kafka, f"{self.name}-connect").start()

    def records(self, case):
        """By topic, with keys and values as bytes."""
        inputs = json.dumps([VERSION, case.tables, case.changes, case.connector], sort_keys=True)
        file = CACHE / f"{hashlib.sha256(inputs.encode()).hexdigest()[:16]}.json"
        if not file.exists():
            found = self._run(case)
            CACHE.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(found, default=lambda raw: raw.decode("latin1")))
        return {
            topic: [
                Record(_bytes(key), _bytes(value), {name: _bytes(text) for name, text in headers.items()})
                for key, value, headers in records
            ]
            for topic, records in json.loads(file.read_text()).items()
        }

    def connector(self, case, mysql, name):
        settings = {key: str(value).replace(NAME, name) for key, value in case.connector.items()}
        return mysql_source(mysql, self._kafka, name, name) | settings

    def _run(self, case):
        worker = self.worker
        with _database(self.mysql, self._kafka, case) as db:
            name = db.name
            try:
                worker.add(name, self.connector(case, self.mysql, name))
                worker.wait_until_streaming(name)
                _execute(db, case.changes[:-1])
                last = db.query("SHOW BINARY LOGS")[-1][:2]
                _execute(db, case.changes[-1:])
                wait_until(lambda: self._has_passed(name, last), "the last change", timeout=180, interval=0.3)
                worker.stop_connector(name)
            finally:
                worker.remove(name)
            return _published(self._kafka, name)

    def _has_passed(self, connector, place):
        self.worker.task_states(connector)  # Raises if it has failed.
        offsets = (each["offset"] for each in self.worker.offsets(connector))
        return any((each["file"], each["pos"]) > place for each in offsets)


class Comparison:
    def __init__(self, peer, mysql, kafka, relay, directory):
        self.peer = peer
        self._directory = directory
        self._mysql = mysql
        self._kafka = kafka
        self._relay = relay

    def relay_records(self, case):
        """By topic, with keys and values as bytes."""
        with _database(self._mysql, self._kafka, case) as db:
            arguments = self._arguments(case, db)
            for statement in (CATCH_UP, *case.changes, CATCH_UP):
                if statement == CATCH_UP:
                    self._relay.ok(*arguments, "--drain")
                else:
                    _execute(db, [statement])
            return _published(self._kafka, db.name)

    def _arguments(self, case, db):
        if case.options:
            servers = ["--db", db.url, "--brokers", self._kafka.bootstrap]
            return [
                "cdc",
                *servers,
                "--topic-prefix",
                db.name,
                *(each.replace(NAME, db.name) for each in case.options),
            ]
        worker = self._directory / "worker.properties"
        write_properties(worker, WITHOUT_SCHEMAS)
        connector = self.peer.connector(case, self._mysql, db.name)
        return import_connector(self._relay, self._directory, connector, "--worker", worker)

    def assert_equal(self, case):
        """For JSON. The order of fields counts, and so does 1 against 1.0. Returns the relay's records."""
        theirs, ours = (_parsed(side, case) for side in (self.peer.records(case), self.relay_records(case)))
        assert list(ours) == list(theirs) != []
        for topic in theirs:
            for found, expected in zip(ours[topic], theirs[topic], strict=False):
                assert _lines(found) == _lines(expected), topic
            assert len(ours[topic]) == len(theirs[topic]), topic
        return ours


def payload(document):
    """Of a parsed key or value, with or without its schema."""
    has_schema = isinstance(document, dict) and list(document) == ["schema", "payload"]
    return document["payload"] if has_schema else document


def _new_name():
    return f"t{secrets.token_hex(5)}"


def _bytes(text):
    return None if text is None else text.encode("latin1")


@contextmanager
def _database(mysql, kafka, case):
    name = _new_name()
    try:
        with closing(Database(mysql, name)) as db:
            _execute(db, [_SESSION, *case.tables])
            yield db
    finally:
        clean_mysql(mysql, name)
        clean_kafka(kafka, name)


def _execute(db, statements):
    db.execute_all(*(statement.replace(NAME, db.name) for statement in statements))


def _published(kafka, name):
    """Without the topics and headers that either product keeps for itself."""

    def neutral(raw):
        return raw and raw.replace(name.encode(), NAME.encode())

    def headers(record):
        return {
            header: neutral(value)
            for header, value in record.headers
            if header not in ("cdc", "batch") and not header.startswith("__debezium.")
        }

    with closing(Topics(kafka)) as topics:
        return {
            topic.replace(name, NAME): [
                Record(neutral(each.key), neutral(each.value), headers(each)) for each in records
            ]
            for topic in topics.names(name)
            if topic not in (name, f"{name}-history") and not topic.startswith("relay.")
            if (records := topics.read(topic))
        }


def _parsed(topics, case):
    """Sorted by key, since only the records of one key have an order."""
    return {
        topic: sorted(
            (case.adjust(topic, _parse(record)) for record in records),
            key=lambda record: json.dumps(payload(record.key)),
        )
        for topic, records in sorted(topics.items())
    }


def _parse(record):
    key, value = (raw and json.loads(raw) for raw in record[:2])
    change = payload(value)
    if isinstance(change, dict) and isinstance(source := change.get("source"), dict):
        change |= {name: type(change[name]).__name__ for name in _TIMES if name in change}
        source |= {name: None for name in _PLACE if name in source}
        # Debezium marks a snapshot's first and last rows. Its "false" is only the schema's default for null.
        source["snapshot"] = source["snapshot"] not in ("false", None)
    return Record(key, value, record.headers)


def _lines(record):
    return json.dumps(record, indent=0, default=repr).splitlines()
