"""Runs real sinks, and compares tables with plain SELECTs."""

import json
import uuid
from pathlib import Path

import pymysql
from kafka import TopicPartition

from tests.support.advice import paste
from tests.support.commands import Service
from tests.support.database import quoted
from tests.support.waiting import wait_until

# The shortest that a stock broker allows.
SHORT_SESSION = ("--session-timeout", "6s")


def user_tables(db):
    return sorted(name for name in db.column("SHOW TABLES") if not name.startswith("_relay_"))


def work_tables(db, purpose):
    return [name for name in db.column("SHOW TABLES") if name.startswith(f"_relay_{purpose}_")]


def contents(db, table):
    """The columns' names and types, and the bytes of every row."""
    columns = db.query(
        "SELECT column_name, data_type, is_nullable FROM information_schema.columns "
        "WHERE table_schema = DATABASE() AND table_name = %s "
        "AND LEFT(column_name, 7) <> '_relay_' ORDER BY ordinal_position",
        [table],
    )
    values = ", ".join(f"CAST({quoted(name)} AS BINARY)" for name, *_ in columns)
    return columns, sorted(db.query(f"SELECT {values} FROM {quoted(table)}"), key=repr)


class Sink(Service):
    def __init__(self, relay, target, kafka, topics, name, pattern):
        self.relay = relay
        self.target = target
        self.topics = topics
        self.name = name
        self.url = target.url
        self.brokers = kafka.bootstrap
        self.pattern = pattern
        self.group = f"relay.sink-{target.name}"

    def arguments(self, *more):
        return ["sink", "--db", self.url, "--brokers", self.brokers, "--topic", self.pattern, *more]

    def dead_letters(self, command, *more):
        return self.relay.run("dead-letters", command, "--db", self.target.url, *more)

    def letters(self):
        return self.dead_letters("list", "--json").json()

    def offsets(self):
        return self.target.column("SELECT next_offset FROM _relay_offsets ORDER BY topic, partition_id")

    def wait_for_owners(self, count):
        def owners():
            if "_relay_offsets" not in self.target.column("SHOW TABLES"):
                return False
            return self.target.query(
                "SELECT COUNT(DISTINCT owner), SUM(owner IS NULL) FROM _relay_offsets"
            ) == [(count, 0)]

        wait_until(owners, f"{count} members to share the partitions")

    def grow(self, topic, partitions):
        self.topics.admin.create_partitions({topic: partitions})

    def delete_records(self, topic, offset, partition=0):
        self.topics.admin.delete_records({TopicPartition(topic, partition): offset})


class Mirror(Sink):
    def __init__(self, relay, source, target, kafka, topics, name):
        super().__init__(relay, target, kafka, topics, name, f"cdc.{source.name}.*")
        self.source = source
        self.cdc = ["cdc", "--db", source.url, "--brokers", self.brokers, "--name", name, "--partitions", "3"]

    def capture(self, *more):
        cdc = self.cdc[: self.cdc.index("--partitions")] if "--partitions" in more else self.cdc
        return self.relay.ok(*cdc, "--drain", *more)

    def run(self):
        """Starts the relay and a sink."""
        return self.relay.start(*self.cdc), self.start()

    def sync(self):
        self.capture()
        return self.drain()

    def resnapshot(self):
        self.relay.ok("resnapshot", "--brokers", self.brokers, "--name", self.name, "--all")
        self.capture()

    def resnapshot_as_told(self, message):
        paste(self.relay, message, "resnapshot")
        self.sync()
        self.assert_equal()

    def topic(self, table):
        return f"cdc.{self.source.name}.{table}"

    def forge(self, table, key, value, **fields):
        """Adds a record with the headers and in the partition of the topic's last record of that key."""
        key = json.dumps(key, separators=(",", ":")).encode()
        last = [record for record in self.topics.read(self.topic(table)) if record.key == key][-1]
        record = {"key": key, "value": value, "headers": last.headers, "partition": last.partition} | fields
        self.topics.write(self.topic(table), [record])

    def assert_equal(self):
        assert user_tables(self.target) == user_tables(self.source)
        for table in user_tables(self.source):
            assert contents(self.target, table) == contents(self.source, table), table

    def wait_until_equal(self, *processes):
        def equal():
            assert all(each.running for each in processes), "A process has ended"
            try:
                self.assert_equal()
            except (AssertionError, pymysql.Error):
                return False
            return True

        try:
            wait_until(equal, "the mirror to equal its source", interval=0.1)
        finally:
            self.assert_equal()


class EventSink(Sink):
    def __init__(self, relay, target, kafka, topics, name):
        self.topic = f"outbox.event.{name}"
        super().__init__(relay, target, kafka, topics, name, self.topic)
        relay.cwd = Path(__file__).parent
        target.execute_all(
            "CREATE TABLE journal (n SERIAL, aggregate VARCHAR(20), payload VARCHAR(20))",
            "CREATE TABLE faults (payload VARCHAR(20) PRIMARY KEY, kind VARCHAR(20))",
        )

    def send(self, *events, partitions=1):
        """Each is (key, payload), or (key, payload, further fields of the record)."""
        if self.topic not in self.topics.names():
            self.topics.create(self.topic, partitions)
        self.topics.write(self.topic, [_record(*event) for event in events])

    def fail(self, payload, kind):
        """Has `handlers:journal` fail in this way when it meets the payload."""
        self.target.execute("INSERT INTO faults VALUES (%s, %s)", [payload, kind])

    def heal(self):
        self.target.execute("DELETE FROM faults")

    def journal(self):
        return self.target.column("SELECT payload FROM journal ORDER BY n")

    def wait_for_journal(self, count):
        wait_until(lambda: len(self.journal()) >= count, f"{count} events in the journal")


def _record(key, payload, fields=None):
    key, payload = (each.encode() if isinstance(each, str) else each for each in (key, payload))
    headers = [("id", str(uuid.uuid4()).encode()), ("type", b"Changed")]
    return {"key": key, "value": payload, "headers": headers} | (fields or {})
