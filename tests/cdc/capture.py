"""Runs `relay cdc`, and reads its topics as the documented format tells any consumer to."""

import json
from dataclasses import dataclass

from tests.support.commands import Service
from tests.support.database import quoted
from tests.support.topics import headers
from tests.support.waiting import wait_until


@dataclass
class Change:
    key: dict | None
    value: dict | None
    generation: int
    schema_id: str
    partition: int
    offset: int

    @property
    def op(self):
        return self.value["op"] if self.value else "tombstone"


class Capture(Service):
    def __init__(self, relay, db, kafka, topics, name):
        self.relay = relay
        self.db = db
        self.topics = topics
        self.name = name
        self.url = db.url
        self.brokers = kafka.bootstrap
        self.schema_topic = f"relay.{name}.schema"
        self.position_topic = f"relay.{name}.position"

    def arguments(self, *more):
        return ["cdc", "--db", self.url, "--brokers", self.brokers, "--name", self.name, *more]

    def resnapshot(self, *more):
        return self.relay.run("resnapshot", "--brokers", self.brokers, "--name", self.name, *more)

    def topic(self, table):
        return f"cdc.{self.db.name}.{table}"

    def position(self):
        records = self.topics.read(self.position_topic)
        return json.loads(records[-1].value)["position"] if records else None

    def registry(self):
        return {each.key.decode(): json.loads(each.value) for each in self.topics.read(self.schema_topic)}

    def generation(self, table, registry=None):
        return (registry or self.registry()).get(f"table {self.topic(table)}")

    def generations(self, registry=None):
        """By table name."""
        found = (registry or self.registry()).items()
        return {each["table"]: each for key, each in found if key.startswith("table ")}

    def wait_until_whole(self, table, *, after=0):
        def whole():
            found = self.generation(table)
            return found if found and found["whole_at"] is not None and found["number"] > after else None

        return wait_until(whole, f"a whole generation of {table}")

    def changes(self, table):
        changes = []
        for record in self.topics.read(self.topic(table)):
            _, _, _, generation, schema_id = headers(record)["cdc"].decode().split()
            key, value = (each and json.loads(each) for each in (record.key, record.value))
            changes.append(Change(key, value, int(generation), schema_id, record.partition, record.offset))
        return changes

    def ops(self, table):
        """Each record's op, and its row: `after`, or else `before`, or else the key."""
        return [
            (each.op, (each.value["after"] or each.value["before"]) if each.value else each.key)
            for each in self.changes(table)
        ]

    def fold(self, table, registry=None, *, once=True):
        """The rows by key that the latest generation adds up to. `once` checks that no record repeats."""
        generation = self.generation(table, registry)
        assert generation["whole_at"] is not None
        assert generation["ended"] is None
        rows = {}
        for change in self.changes(table):
            assert change.generation <= generation["number"]
            if change.generation < generation["number"] or change.op in ("tombstone", "t"):
                continue
            assert change.schema_id in generation["schema_ids"]
            assert change.offset >= generation["starts"][change.partition]
            key = tuple(change.key.values())
            before, after = (change.value[side] for side in ("before", "after"))
            if change.op == "r":
                assert change.offset < generation["whole_at"][change.partition]
            if once and key in rows:
                # A snapshot may repeat what the stream has published, but never anything else.
                last = after if change.op == "r" else before
                assert last is not None, f"{key} is created twice"
                assert generation["fills"] | last == rows[key]
            if after is None:
                rows.pop(key, None)
            else:
                rows[key] = generation["fills"] | after
        return rows

    def select(self, table):
        """The table's rows, spelt as records spell integers, text, decimals and dates."""
        names = [row[0] for row in self.db.query(f"SHOW COLUMNS FROM {quoted(table)}")]
        rows = self.db.query(f"SELECT {', '.join(map(quoted, names))} FROM {quoted(table)}")
        return [dict(zip(names, json.loads(json.dumps(row, default=str)), strict=True)) for row in rows]

    def assert_equal(self, *tables, once=True):
        registry = self.registry()
        for table in tables:
            assert _ordered(self.fold(table, registry, once=once).values()) == _ordered(self.select(table)), (
                table
            )


def _ordered(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)
