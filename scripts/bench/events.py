"""Outbox events, in our table and in the one that Debezium's router expects."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy

from relay.outbox.migrate import migrate
from relay.outbox.table import OUTBOX_CHECKS
from scripts.bench import loading
from scripts.bench.arena import Arena
from scripts.bench.figures import require
from scripts.bench.topics import Output
from scripts.servers.debezium import Config

OUR_COLUMNS = "event_id, aggregate_type, aggregate_id, event_type, payload"
_ID_PREFIX = "00000000-0000-4000-8000-"
_NUMBER_DIGITS = 10
_SMALL = 1000


@dataclass(frozen=True)
class Events:
    """Each payload starts with its number, which shows their order."""

    size: int = 200
    keys: int = 100_000

    def columns(self) -> str:
        """In terms of `n`. A quarter of a payload is hashes, so that it does not compress to nothing."""
        if self.size <= _SMALL:
            text = """CONCAT(' {"customer":"', MD5(n % 9973), '","status":"paid","total":"', n % 997,
                '.50","currency":"EUR","ref":"', LEFT(MD5(n), 16), '","sku":"A-', n % 311, '"}')"""
        else:
            block = "HEX(RANDOM_BYTES(1024)), REPEAT('some text ', 600)"
            text = f"CONCAT({', '.join([block] * (self.size // 8000))})"
        payload = f"RPAD(CONCAT(LPAD(n, {_NUMBER_DIGITS}, '0'), {text}), {self.size}, ' lorem ipsum dolor')"
        return f"CONCAT('{_ID_PREFIX}', LPAD(n, 12, '0')), 'order', n % {self.keys}, 'OrderPaid', {payload}"

    def inserts(self, count: int) -> Iterator[str]:
        """Into our table. The ids are given, since INSERT ... SELECT would leave gaps that apps don't."""
        for first, last in self._transactions(count):
            rows = f"SELECT n, {self.columns()} FROM {loading.numbers(first, last)}"
            yield f"INSERT INTO outbox (id, {OUR_COLUMNS}) {rows}"

    def copies(self, count: int) -> Iterator[str]:
        """From our table into theirs."""
        for first, last in self._transactions(count):
            yield f"INSERT INTO routed SELECT {OUR_COLUMNS} FROM outbox WHERE id BETWEEN {first} AND {last}"

    def _transactions(self, count: int) -> Iterator[tuple[int, int]]:
        return loading.ranges(count, loading.TRANSACTION_ROWS if self.size <= _SMALL else 10)


def create_tables(arena: Arena, name: str) -> str:
    loading.create_database(arena, name)
    migrate(sqlalchemy.create_engine(arena.mysql.url(name), poolclass=sqlalchemy.NullPool))
    arena.mysql.query(
        f"CREATE TABLE {name}.routed (id CHAR(36) CHARACTER SET ascii PRIMARY KEY,"
        " aggregatetype VARCHAR(255), aggregateid VARCHAR(255), type VARCHAR(255), payload MEDIUMTEXT)"
    )
    return name


def fill(arena: Arena, database: str, shape: Events, count: int) -> None:
    """Into our table, whose checks would take most of the time, and cost a reader nothing."""
    unchecked = ", ".join(f"ALTER CHECK {check} NOT ENFORCED" for check in OUTBOX_CHECKS)
    statements = [f"ALTER TABLE outbox {unchecked}", *shape.inserts(count)]
    loading.run_in_parallel(arena, database, statements, binlog=False)


def topic(name: str) -> str:
    return f"{name}.event.order"


def relay_arguments(arena: Arena, database: str, name: str) -> list[str]:
    """For a new relay, which takes the outbox over from the last run's."""
    arena.mysql.query(f"DELETE FROM {database}.outbox_owner")
    return ["outbox", *arena.connection_options(database), "--name", name, "--topic-template", topic(name)]


def router(arena: Arena, database: str, name: str, exactly_once: bool = True) -> Config:
    return arena.debezium(exactly_once).outbox_router(arena.mysql, database, name) | {
        "table.include.list": f"{database}.routed",
        "transforms.outbox.table.fields.additional.placement": "type:header:type",
    }


def checksum(arena: Arena, database: str) -> int:
    [(total,)] = arena.mysql.query(f"SELECT SUM(CRC32(CONCAT(aggregate_id, payload))) FROM {database}.outbox")
    return int(total)


def check(output: Output, count: int, expected_checksum: int) -> None:
    """Every event once and in order, with its key and payload; and the headers of some."""
    seen = total = 0
    for batch in output.batches():
        for record in batch:
            value = record.value() or b""
            seen += 1
            total += zlib.crc32(value, zlib.crc32(record.key() or b""))
            if int(value[:_NUMBER_DIGITS]) != seen:
                require(False, f"Record {seen} is event {value[:_NUMBER_DIGITS]!r}.")
        if batch:
            headers = dict(batch[-1].headers() or ())
            expected = {"id": f"{_ID_PREFIX}{seen:012}".encode(), "type": b"OrderPaid"}
            require(expected.items() <= headers.items(), f"Record {seen} has the headers {headers}.")
    require(seen == count, f"{seen} of {count} events arrived.")
    require(total == expected_checksum, "A key or a payload differs from its row.")
