"""Takes a table through each user of the codecs, without Kafka."""

import json
import struct
from dataclasses import dataclass, replace

from relay.binlog.rows.decoder import DELETE, PARTIAL_UPDATE, UPDATE, WRITE
from relay.binlog.rows.table_map import parse_table_map, table_name
from relay.formats.envelope import RecordOptions
from relay.formats.json_types import typed_after, typed_sql
from relay.mysql.catalog import read_schema
from relay.mysql.database import Database
from relay.mysql.scan import TableScan
from relay.mysql.session import quote
from relay.mysql.sql import SESSION_SETTINGS, exact_sql, row_sql, type_sql
from tests.records import paths

TABLE_MAP, ROTATE = 19, 4


@dataclass
class RowsEvent:
    table_map: bytes
    type: int
    body: bytes


class Bench:
    """Reads the server's binlog files itself, so these tests do not depend on the stream."""

    def __init__(self, db):
        self.db = db
        self.session = Database.from_url(db.url).connect()
        self.session.execute(SESSION_SETTINGS)
        self.session.execute(f"ALTER DATABASE {quote(db.name)} CHARSET utf8mb4")
        self.forget()

    def close(self):
        self.session.close()

    def forget(self):
        self._file, self._offset, *_ = self.db.query("SHOW BINARY LOGS")[-1]

    def events(self, table="t"):
        found, table_maps = [], {}
        for kind, body in self._log():
            if kind == TABLE_MAP:
                table_maps[body[:6]] = body
            elif kind in (WRITE, UPDATE, DELETE, PARTIAL_UPDATE):
                table_map = table_maps.get(body[:6])
                if table_map and table_name(table_map) == (self.db.name, table):
                    found.append(RowsEvent(table_map, kind, body))
        return found

    def _log(self):
        for name, size, *_ in self.db.query("SHOW BINARY LOGS"):
            if name >= self._file:
                with (self.db.server.data / name).open("rb") as file:
                    file.seek(self._offset if name == self._file else 4)
                    while file.tell() < size:
                        kind, length = struct.unpack("<4xB4xI6x", file.read(19))
                        yield kind, file.read(length - 19)[:-4]

    def records(self, table="t", **options):
        """(key, value) bytes of each change."""
        events, encoders = self.events(table), {}
        # The second pass meets the code that the first one had specialised, and must agree with it.
        first, second = (paths.stream_records(events, RecordOptions(**options), encoders) for _ in range(2))
        assert paths.without_clock(first) == paths.without_clock(second)
        paths.assert_stream_paths_agree(events, RecordOptions(**options))
        return second

    def streamed(self, table="t", **options):
        """The table by key, as the changes add up. Each before image must be the last after image."""
        rows = {}
        for key, value in self.records(table, **options):
            if value is not None:
                change = json.loads(value)
                assert repr(change["before"]) == repr(rows.pop(key, None))
                if change["after"] is not None:
                    rows[key] = after_of(change)
        return rows

    def schema(self, table="t"):
        return read_schema(self.session, self.db.name, table)

    def logged_schema(self, table="t"):
        return parse_table_map(self.events(table)[-1].table_map)

    def chunks(self, table="t", max_rows=1000, max_bytes=1 << 22, **options):
        scan = TableScan(self.schema(table), RecordOptions(**options))
        chunks = [scan.read(self.session, None, max_rows, max_bytes)]
        while not chunks[-1].done:
            after = json.loads(json.dumps(chunks[-1].last_key))
            chunks.append(scan.read(self.session, after, max_rows, max_bytes))
        return chunks

    def cells(self, table="t"):
        """Every value of the table as a snapshot selects it, row after row."""
        values = (
            f"CAST({typed_sql(quote(column.name)) if column.type == 'json' else exact_sql(column)} AS BINARY)"
            for column in self.schema(table).columns
        )
        rows = self.session.rows(f"SELECT {', '.join(values)} FROM {quote(table)}")
        return [cell for row in rows for cell in row]

    def scanned(self, table="t", **options):
        encoded = [chunk.encoded for chunk in self.chunks(table, **options)]
        pairs = [pair for keys, values in encoded for pair in zip(keys, values(paths.ORIGIN), strict=True)]
        assert len(dict(pairs)) == len(pairs)
        return {key: after_of(json.loads(value)) for key, value in pairs}

    def mirror(self, schema, rows):
        """Creates and fills a table from records alone, and returns its name."""
        name = f"{schema.table}_mirror"
        columns = ", ".join(f"{quote(column.name)} {type_sql(column)}" for column in schema.columns)
        self.session.execute(f"CREATE TABLE {quote(name)} ({columns})")
        values = b",".join(map(row_sql(schema.columns), rows))
        self.session.execute(f"INSERT INTO {quote(name)} VALUES ".encode() + values)
        assert [row for row in self.session.rows("SHOW WARNINGS") if "deprecated" not in row[2]] == []
        plain = tuple(replace(column, nullable=True, invisible=False) for column in schema.columns)
        assert self.schema(name).columns == plain
        return name

    def stored(self, table, columns):
        """What MySQL holds, read without the product's expressions."""

        def raw(column):
            name = quote(column.name)
            if column.type in ("float", "double"):
                return f"CAST({name} AS DOUBLE)"
            if column.type in ("enum", "set"):
                return f"CAST({name} AS UNSIGNED), CAST({name} AS BINARY)"
            return name if column.unsigned else f"CAST({name} AS BINARY)"

        return sorted(
            map(repr, self.session.rows(f"SELECT {', '.join(map(raw, columns))} FROM {quote(table)}"))
        )

    def check(self, table="t", **scan_limits):
        """Holds binlog, snapshot and a mirror equal, and returns the rows in the order of their changes."""
        schema = self.schema(table)
        assert self.logged_schema(table) == schema
        rows = self.streamed(table)
        assert_same(self.scanned(table, **scan_limits), rows)
        mirror = self.mirror(schema, rows.values())
        assert self.stored(mirror, schema.columns) == self.stored(table, schema.columns)

        events, cells = self.events(table), self.cells(table)
        paths.assert_stream_paths_agree(events, RecordOptions("debezium"))
        for format in ("json", "debezium"):
            paths.assert_snapshot_paths_agree(schema, cells, RecordOptions(format))

        # Debezium's snapshot and stream spell JSON and TIMESTAMP differently, and its keys can collide.
        differing = [
            c for c in schema.columns if c.type in ("json", "timestamp") and c not in schema.key_columns
        ]
        options = {"format": "debezium", "excluded": frozenset(column.name for column in differing)}
        if len({key for chunk in self.chunks(table, **options) for key in chunk.encoded.keys}) == len(
            rows
        ) and not any(column.type in ("date", "datetime") for column in schema.key_columns):
            assert_same(self.scanned(table, **options), self.streamed(table, **options))
        return list(rows.values())


def after_of(change):
    return typed_after(change) if "json_types" in change else change["after"]


def assert_same(found, expected):
    """Stricter than ==, which takes 1 for 1.0 and 0.0 for -0.0."""
    if isinstance(found, dict) and isinstance(expected, dict):
        assert sorted(found.keys() - expected.keys()) == sorted(expected.keys() - found.keys()) == []
        for key in expected:
            assert_same(found[key], expected[key])
    else:
        assert repr(found) == repr(expected)
        assert getattr(found, "types", None) == getattr(expected, "types", None)
