"""Rows of one shape, the binlog that made them, and the check of what a contender published of them."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import orjson

from scripts.bench import loading
from scripts.bench.arena import Arena
from scripts.bench.figures import require
from scripts.bench.shapes import Column, Shape
from scripts.bench.topics import Output
from scripts.servers.debezium import Config

LOADERS = 2
COMPARED_VALUES = 500
_EPOCH = datetime(1970, 1, 1)


def _payload(record: bytes) -> Any:
    """Of a key or a value in JSON, with or without its schema."""
    document = orjson.loads(record)
    return document.get("payload", document)


class Tables:
    """Empty at first. `start` is the binlog position before the latest load."""

    def __init__(self, arena: Arena, name: str, shape: Shape, count: int) -> None:
        self.arena = arena
        self.database = loading.create_database(arena, name)
        self.shape = shape
        self.count = count
        self._run(f"CREATE TABLE {table} ({shape.definition})" for table in shape.tables)
        self.start = arena.binlog_end()

    def insert_in_bulk(self) -> "Tables":
        self._run(
            f"INSERT INTO {table} SELECT {self.shape.values} FROM {loading.numbers(first, last)}"
            for table, first, last in self._transactions()
        )
        return self

    def insert_singly(self) -> "Tables":
        """One transaction a row, taking the tables in turn."""
        inserts = " ".join(
            f"IF n > {self.count} THEN LEAVE filling; END IF;"
            f" INSERT INTO {table} VALUES ({self.shape.values}); SET n = n + {LOADERS};"
            for table in self.shape.tables
        )
        self._run([f"CREATE PROCEDURE fill(n BIGINT) filling: LOOP {inserts} END LOOP"])
        self.start = self.arena.binlog_end()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda first: self._run([f"CALL fill({first})"]), range(1, LOADERS + 1)))
        return self

    def update(self, *, deleting: bool = False) -> None:
        """Change every row once. With `deleting`, the last quarter of each transaction's rows go."""

        def statements() -> Iterator[str]:
            for table, first, last in self._transactions():
                kept = last - (last - first + 1) // 4 if deleting else last
                yield f"UPDATE {table} SET revision = revision + 1 WHERE id BETWEEN {first} AND {kept}"
                if deleting:
                    yield f"DELETE FROM {table} WHERE id > {kept} AND id <= {last}"

        self.start = self.arena.binlog_end()
        self._run(statements())

    def topics(self, name: str) -> list[str]:
        return [f"{name}.{self.database}.{table}" for table in self.shape.tables]

    def relay_arguments(self, name: str, *, snapshot: bool = False) -> list[str]:
        return [
            *("cdc", *self.arena.connection_options(self.database), "--table", f"{self.database}.t*"),
            *("--name", name, "--topic-prefix", name),
            *(() if snapshot else ("--snapshot", "never", "--start-at", self.start.gtids)),
        ]

    def connector(self, name: str, exactly_once: bool = True) -> Config:
        source = self.arena.debezium(exactly_once).mysql_source(self.arena.mysql, self.database, name)
        return source | {"table.include.list": rf"{self.database}\.t\d+"}

    def check(
        self,
        output: Output,
        operation: str,
        read: Callable[[bytes], Any] = _payload,
        masks: Mapping[str, Callable[[Any], Any]] | None = None,
    ) -> None:
        """Every key once, and every column of rows spread evenly over the run."""
        seen = bytearray(self.count + 1)
        stride = max(1, self.count // COMPARED_VALUES)
        samples = []
        records = 0
        for batch in output.batches():
            for record in batch:
                seen[read(record.key() or b"")["id"]] = 1
            samples += [read(record.value() or b"") for record in batch[-records % stride :: stride]]
            records += len(batch)
        distinct = seen.count(1)
        require(
            records == distinct == self.count, f"{records} records of {distinct} keys, for {self.count} rows."
        )
        with self.arena.mysql.connect(self.database) as connection, connection.cursor() as cursor:
            for change in samples:
                after = change["after"]
                cursor.execute(f"SELECT * FROM {change['source']['table']} WHERE id = %s", (after["id"],))
                row = [
                    masks[column.name](stored) if masks and column.name in masks else stored
                    for column, stored in zip(self.shape.columns, cursor.fetchone() or (), strict=True)
                ]
                same = all(
                    _equal(column, stored, after[column.name])
                    for column, stored in zip(self.shape.columns, row, strict=True)
                )
                require(same and change["op"] == operation, f"{change} differs from the row {row}.")

    def _transactions(self) -> Iterator[tuple[str, int, int]]:
        tables = self.shape.tables
        size = loading.TRANSACTION_ROWS if len(tables) == 1 else max(1, min(100, self.count // len(tables)))
        for index, (first, last) in enumerate(loading.ranges(self.count, size)):
            yield tables[index % len(tables)], first, last

    def _run(self, statements: Iterable[str]) -> None:
        loading.run_in_parallel(self.arena, self.database, statements)


def _equal(column: Column, stored: Any, published: Any) -> bool:
    """In either format's spelling."""
    if column.type == "JSON":
        return bool(json.loads(stored) == json.loads(published))
    if isinstance(stored, Decimal):
        if "." in published:
            return Decimal(published) == stored
        unscaled = int.from_bytes(base64.b64decode(published), signed=True)
        return Decimal(f"{unscaled}E{stored.as_tuple().exponent}") == stored
    if isinstance(stored, date) and isinstance(published, str):
        return type(stored).fromisoformat(published) == stored
    if isinstance(stored, datetime):
        return _EPOCH + timedelta(milliseconds=published) == stored
    if isinstance(stored, date):
        return _EPOCH.date() + timedelta(days=published) == stored
    return bool(stored == published)
