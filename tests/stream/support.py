import json
from contextlib import closing
from functools import lru_cache

from relay.binlog.fast_path import FastPath
from relay.binlog.position import current_position, server_end
from relay.binlog.rows.decoder import row_encoder
from relay.binlog.rows.table_map import parse_table_map
from relay.binlog.stream import BinlogStream
from relay.core.errors import Stop
from relay.formats.envelope import RecordOptions, SourceInfo
from relay.mysql.database import Database
from tests.support.advice import paste
from tests.support.commands import Service
from tests.support.waiting import wait_until

WITHOUT_GTIDS = {"gtid_mode": "OFF", "enforce_gtid_consistency": "OFF"}
TABLE = "CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT)"


def insert(*ids, table="t"):
    return f"INSERT INTO {table} (id) VALUES {', '.join(f'({each})' for each in ids)}"


def fill(count, *, first=1, value="NULL", table="t"):
    """One statement that inserts `count` rows, in the order of their ids."""
    return (
        f"INSERT INTO {table} WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)"
        f" SELECT {first} + a.i * 1000 + b.i AS id, {value} FROM n a JOIN n b"
        f" WHERE a.i <= {count // 1000} AND a.i * 1000 + b.i < {count} ORDER BY id"
    )


def prepare(db, xid, *statements):
    """Leaves an XA transaction prepared, and attached to no session."""
    quoted = f"'{db.name}{xid}'"
    with db.connect() as connection, connection.cursor() as cursor:
        for statement in (f"XA START {quoted}", *statements, f"XA END {quoted}", f"XA PREPARE {quoted}"):
            cursor.execute(statement)
    return quoted


def purge_all(db):
    db.execute("FLUSH BINARY LOGS")
    newest = db.query("SHOW BINARY LOGS")[-1][0]
    # MySQL keeps a file until it notices that its last reader has gone.
    wait_until(
        lambda: (db.execute(f"PURGE BINARY LOGS TO '{newest}'"), db.execute("SHOW BINARY LOGS"))[1] == 1
    )


def created(*ids):
    return [("c", each) for each in ids]


class Capture(Service):
    """The real `relay cdc` on a database with the table `t`."""

    def __init__(self, db, kafka, topics, relay):
        self.db, self.topics, self.relay = db, topics, relay
        self.name = f"cdc-{db.name}"
        self.url = db.url
        self.brokers = ("--brokers", kafka.bootstrap)
        db.execute(TABLE)

    def command(self, *words):
        return (*words, "--db", self.url, *self.brokers)

    def arguments(self, *options):
        return self.command("cdc", *options)

    def stops(self, *options):
        return self.relay.run(*self.arguments("--drain", *options)).last_words(1)

    def skip_as_told(self, message):
        paste(self.relay, message, "skip")

    def position(self):
        return self.relay.ok(*self.command("position", "show", "--json")).json()

    def topic(self, table="t"):
        return f"cdc.{self.db.name}.{table}"

    def records(self, table="t"):
        return [json.loads(record.value) for record in self.topics.read(self.topic(table)) if record.value]

    def changes(self, table="t"):
        return [(each["op"], (each["after"] or each["before"])["id"]) for each in self.records(table)]

    def wait_for(self, count):
        self.topics.wait_for(self.topic(), count)


def watch_fast_path(monkeypatch):
    """A list that gets every event that the fast path yields from now on."""
    seen, read = [], FastPath.read

    def watched(*arguments):
        with closing(read(*arguments)) as events:
            while True:
                try:
                    seen.append(next(events))
                except StopIteration as end:
                    return end.value
                yield seen[-1]

    monkeypatch.setattr(FastPath, "read", watched)
    return seen


@lru_cache
def encoder_of(table_map):
    return row_encoder(parse_table_map(table_map), RecordOptions())


class Recorder:
    """Reads the stream in this process, for tests that need many runs or exact moments."""

    def __init__(self, db, url=None):
        self.database = Database.from_url(url or db.url)
        self._keys, self._values = [], []
        with self.database.connect() as session:
            self.position = current_position(session)

    def wants(self, database, table):
        return database == self.database.name and table in ("t", "u")

    def wants_database(self, database):
        return database == self.database.name

    def open(self):
        return BinlogStream(self.database, self.position, self, "test")

    def end(self):
        with self.database.connect() as session:
            return server_end(session)

    def read(self, stream, max_rows=10_000):
        notice, rows = None, 0
        with closing(stream.read(1 << 20, 0.05)) as items:
            for item in items:
                if not isinstance(item, tuple):
                    notice = item
                    break
                if rows >= max_rows:
                    break
                table, _, (kind, body, *origin) = item
                try:
                    append = encoder_of(table.table_map).append
                    rows += append(kind, body, 0, len(body), SourceInfo(*origin), self._keys, self._values)
                except Stop as error:
                    items.close()
                    stream.refuse(error)
        self.position = json.loads(json.dumps(stream.position()))
        return notice

    def read_until(self, stream, condition, max_rows=10_000):
        wait_until(lambda: (self.read(stream, max_rows), condition())[1], "the stream", interval=0)

    def catch_up(self):
        end = self.end()
        with self.open() as stream:
            self.read_until(stream, lambda: stream.reached(end))

    def take(self):
        records = [json.loads(value) for value in self._values if value]
        del self._keys[:], self._values[:]
        return records

    def ids(self):
        return [json.loads(key)["id"] for key in self._keys]
