"""Publishes existing rows beside the stream, a round of chunks at a time.

A round is read from the live tables, and held until the stream has come as far. The rows that the stream
changed meanwhile are dropped from it, and so is the chunk of any table that met DDL.
"""

import logging
import time
from collections.abc import Iterable

from relay.binlog.capture import TableName
from relay.binlog.position import End, server_end
from relay.cdc.chunks import Busy, ChunkReader, Denied, Reading, Wanted
from relay.cdc.inventory import keyless_findings, keyless_tables
from relay.cdc.ledger import REQUESTED, SCANNED, UNSEEN, Ledger, needs_rows
from relay.cdc.position import Cursor
from relay.cdc.settings import Settings
from relay.errors import Stop
from relay.kafka.source import Run
from relay.mysql.session import Session
from relay.records.envelope import Origin
from relay.records.generation import Generation

log = logging.getLogger(__name__)

_ROUND_BYTES = 3_000_000
_ROUND_SECONDS = 0.1
_BUSY_PAUSE = 2.0


class Snapshots:
    def __init__(
        self, session: Session, settings: Settings, ledger: Ledger, cursors: dict[str, Cursor]
    ) -> None:
        self._session = session
        self._settings = settings
        self._ledger = ledger
        self._reader = ChunkReader(session, settings)
        self._cursors = dict(cursors)
        self._server_id = int(session.value("SELECT @@server_id"))
        # The round, by topic, with the generation that each chunk was read for.
        self._held: dict[str, tuple[int, Reading]] = {}
        # Where the stream must be for the round to be published. None without a round.
        self.end: End | None = None
        self._read_at_us = 0
        # Tables that were locked, and when to try them again.
        self.busy: dict[TableName, float] = {}

    def cursors(self) -> dict[str, Cursor]:
        """Those that still belong to a running snapshot."""
        if self._cursors:
            running = (self._ledger.live[name] for name in self._ledger.due)
            self._cursors = {each.topic: cursor for each in running if (cursor := self.cursor(each))}
        return dict(self._cursors)

    def cursor(self, generation: Generation) -> Cursor | None:
        cursor = self._cursors.get(generation.topic)
        return (
            cursor
            if cursor and cursor["generation"] == generation.number and needs_rows(generation)
            else None
        )

    def ready_tables(self) -> list[TableName]:
        now = time.monotonic()
        self.busy = {name: retry_at for name, retry_at in self.busy.items() if name in self._ledger.due}
        ready = [name for name in self._ledger.due if self.busy.get(name, 0) <= now]
        # A look at the columns is quick, so it does not wait behind a long snapshot.
        return sorted(ready, key=lambda name: needs_rows(self._ledger.live[name]))

    def wants_rows(self, names: list[TableName]) -> bool:
        return any(needs_rows(self._ledger.live[name]) for name in names)

    def read(self, names: list[TableName]) -> None:
        """All that the stream has read must be visible by now."""
        self._read_at_us = time.time_ns() // 1000
        deadline = time.monotonic() + _ROUND_SECONDS
        rows = size = 0
        for name in names:
            generation = self._ledger.live[name]
            try:
                reading = self._reader.read(name, self._wanted(generation))
            except Busy:
                self.busy[name] = time.monotonic() + _BUSY_PAUSE
                break
            self.busy.pop(name, None)
            self._held[generation.topic] = generation.number, reading
            if chunk := reading.chunk:
                rows, size = rows + len(chunk.keys), size + chunk.size
                if not chunk.done or rows >= self._settings.chunk_rows or size >= _ROUND_BYTES:
                    break
            if time.monotonic() > deadline:
                break
        if self._held:
            self.end = server_end(self._session)

    def note(self, runs: Iterable[Run]) -> None:
        """Takes the stream's records."""
        for run in runs if self._held else ():
            if run.topic in self._held:
                self._held[run.topic][1].note(run.keys)

    def discard(self, name: TableName) -> None:
        self._held.pop(self._settings.selection.topic(name), None)

    def release(self, end: End) -> list[Run]:
        """The round's records, now that the stream has reached its end."""
        origin = Origin(self._read_at_us, self._server_id, None, end.file, end.offset, None)
        held, self._held, self.end = self._held, {}, None
        runs = []
        for number, reading in held.values():
            generation = self._ledger.live.get(reading.name)
            if (
                generation
                and generation.number == number
                and (run := self._accept(generation, reading, origin))
            ):
                runs.append(run)
        return runs

    def _wanted(self, generation: Generation) -> Wanted | None:
        if not needs_rows(generation):
            return None
        schema, cursor = self._ledger.schema(generation), self.cursor(generation)
        key = schema.key_columns if schema else None
        return Wanted(key, cursor["after"] if cursor else None, self._settings.chunk_rows, _ROUND_BYTES)

    def _accept(self, generation: Generation, reading: Reading, origin: Origin) -> Run | None:
        ledger = self._ledger
        if (
            isinstance(reading.failure, Denied)
            and not self._settings.snapshots
            and not needs_rows(generation)
        ):
            ledger.update(generation, {UNSEEN: None})  # Its next row will show its columns.
            return None
        if reading.failure:
            raise reading.failure
        if reading.schema is None:
            ledger.end(generation, "dropped")
            return None
        observed = ledger.observe(reading.name, reading.schema)
        if observed.number != generation.number or not needs_rows(observed):
            return None
        if not reading.schema.key:
            self._handle_keyless(observed)
        if not reading.scan or not (chunk := reading.chunk):
            return None
        cursor = self.cursor(observed)
        rows_done = len(chunk.keys) + (cursor["rows"] if cursor else 0)
        if chunk.done or chunk.last_key is None:
            ledger.update(observed, {SCANNED: True})
            log.log(
                logging.INFO if cursor else logging.DEBUG,
                "%s: snapshot of %d rows done.",
                observed,
                rows_done,
            )
        else:
            self._cursors[observed.topic] = Cursor(
                generation=observed.number, after=chunk.last_key, rows=rows_done
            )
        keys, rows = reading.unchanged()
        values = reading.scan.envelope.snapshot(rows, origin)
        return Run(observed.topic, keys, values, ledger.headers(observed)) if keys else None

    def _handle_keyless(self, generation: Generation) -> None:
        if not self._settings.snapshots:
            log.warning("%s has no key, so it is streamed without a snapshot.", generation)
            self._ledger.update(generation, {REQUESTED: None}, snapshot="never")
            return
        waiting = [name for name in self._ledger.due if needs_rows(self._ledger.live[name])]
        others = keyless_tables(self._session, self._settings.selection, waiting)
        [finding] = keyless_findings(sorted({(generation.database, generation.table), *others}))
        raise Stop(str(finding))
