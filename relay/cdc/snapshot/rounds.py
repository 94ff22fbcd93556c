"""Publishes existing rows beside the stream, a round of chunks at a time.

A round is read from the live tables, and held until the stream has come as far. The rows that the stream
changed meanwhile are dropped from it, and so is the chunk of any table that met DDL.
"""

import logging
import time
from collections.abc import Iterable
from typing import NamedTuple

from relay.binlog.position import End, server_end
from relay.binlog.stream import BinlogStream
from relay.cdc.generations.store import REQUESTED, SCANNED, UNSEEN, GenerationStore, needs_rows, table_of
from relay.cdc.inventory import keyless_findings, keyless_tables
from relay.cdc.position import Cursor
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.chunks import ChunkReader, Denied, Reading, Wanted
from relay.cdc.snapshot.commits import await_commits
from relay.core.counts import counted
from relay.core.errors import Stop
from relay.formats.envelope import SourceInfo
from relay.kafka.records import Run
from relay.model.generation import Generation
from relay.model.schema import TableName
from relay.mysql.scan import Chunk
from relay.mysql.session import Session

log = logging.getLogger(__name__)

# A round that has this much takes no further table.
_ROUND_ROWS = 2_000
_ROUND_BYTES = 500_000
_ROUND_SECONDS = 0.1
_BUSY_PAUSE = 2.0
_COMMIT_WAIT = 0.1
_HELD_BACK_TOO_OFTEN = 10


class Blocked(NamedTuple):
    cause: str
    retry_at: float


class Snapshots:
    def __init__(
        self,
        session: Session,
        settings: CaptureSettings,
        ledger: GenerationStore,
        stream: BinlogStream,
        cursors: dict[str, Cursor],
    ) -> None:
        self._session = session
        self._settings = settings
        self._ledger = ledger
        self._stream = stream
        self._reader = ChunkReader(session, settings, ledger.exclusions)
        self._cursors = dict(cursors)
        # The round, by topic, with the generation that each chunk was read for.
        self._held: dict[str, tuple[int, Reading]] = {}
        # Where the stream must be for the round to be published. None without a round.
        self.end: End | None = None
        # While a round is being read: the tables that it may take, the one in hand last.
        self._round: list[TableName] = []
        self._read_at_us = 0
        # How many rounds in a row could not start, because a commit took so long.
        self._held_back = 0
        self.busy: dict[TableName, Blocked] = {}
        # Tables with a row that Kafka rejects.
        self.withheld: set[TableName] = set()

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

    def _ready_tables(self) -> list[TableName]:
        now = time.monotonic()
        self.busy = {name: blocked for name, blocked in self.busy.items() if name in self._ledger.due}
        retry_at = {name: blocked.retry_at for name, blocked in self.busy.items()}
        ready = [
            name for name in self._ledger.due if retry_at.get(name, 0) <= now and name not in self.withheld
        ]
        # Each try at a locked table takes a moment, so many of them would starve the tables behind them.
        # A look at the columns is quick, so it does not wait behind a long snapshot.
        return sorted(ready, key=lambda name: (retry_at.get(name, 0), needs_rows(self._ledger.live[name])))

    @property
    def is_reading(self) -> bool:
        return bool(self._round)

    def advance(self) -> list[Run]:
        """The held round's records, once the stream has reached its end. It also starts the next round.

        MySQL reads that one while this one is encoded and sent. Call `finish_round` before the stream or
        the session is used again.
        """
        if self.end and not self._stream.reached(self.end):
            return []
        held, end, self._held, self.end = self._held, self.end, {}, None
        accepted = [
            (generation, reading)
            for number, reading in held.values()
            if (generation := self._accept(number, reading))
        ]
        origin = SourceInfo(self._read_at_us, file=end.file, position=end.offset) if end else SourceInfo()
        self._start_round()
        runs = []
        for generation, reading in accepted:
            keys, rows = reading.unchanged()
            if keys and reading.scan:
                values = reading.scan.envelope.snapshot(rows, origin)
                runs.append(Run(generation.topic, keys, values, self._ledger.headers(generation)))
        return runs

    def finish_round(self) -> None:
        """Takes the chunk that MySQL has been reading and, if it is small, those of further tables."""
        deadline = time.monotonic() + _ROUND_SECONDS
        rows = size = 0
        while self._round:
            reading = next(reversed(self._held.values()))[1]
            reading.finish()
            self._note_obstacle(reading)
            if chunk := reading.chunk:
                rows, size = rows + chunk.count, size + chunk.size
            is_full = rows >= _ROUND_ROWS or size >= _ROUND_BYTES or bool(chunk and not chunk.done)
            self._round.pop()
            if is_full or time.monotonic() > deadline or not self._start_reading():
                self._round = []
                self.end = server_end(self._session)

    def _start_round(self) -> None:
        if not self._ledger.due or not (names := self._ready_tables()):
            return
        if any(needs_rows(self._ledger.live[name]) for name in names) and not self._await_commits():
            return
        self._read_at_us = time.time_ns() // 1000
        self._round = names[::-1]
        if not self._start_reading():
            self._round = []

    def _start_reading(self) -> bool:
        generation = self._ledger.live.get(self._round[-1]) if self._round else None
        if generation is None:
            return False
        reading = self._reader.start(table_of(generation), self._wanted(generation))
        self._held[generation.topic] = generation.number, reading
        return True

    def _note_obstacle(self, reading: Reading) -> None:
        earlier = self.busy.pop(reading.name, None)
        if reading.obstacle:
            self.busy[reading.name] = Blocked(reading.obstacle, time.monotonic() + _BUSY_PAUSE)
            if not earlier or earlier.cause != reading.obstacle:
                log.warning(
                    "%s.%s cannot be read now, and is tried again. %s", *reading.name, reading.obstacle
                )

    def _await_commits(self) -> bool:
        are_visible = await_commits(self._session, self._stream.position(), _COMMIT_WAIT)
        self._held_back = 0 if are_visible else self._held_back + 1
        if self._held_back == _HELD_BACK_TOO_OFTEN:
            log.warning("The snapshot waits for commits in flight on %s.", self._session.place)
        return are_visible

    @property
    def needs_keys(self) -> bool:
        """Whether `note` has to see the keys of what the stream reads next."""
        return any(reading.chunk for _, reading in self._held.values())

    def note(self, runs: Iterable[Run]) -> None:
        """Takes the stream's records."""
        for run in runs if self._held else ():
            if run.topic in self._held:
                self._held[run.topic][1].note(run.keys)

    def discard(self, name: TableName) -> None:
        self._held.pop(self._settings.selection.topic(name), None)

    def _wanted(self, generation: Generation) -> Wanted | None:
        if not needs_rows(generation):
            return None
        cursor = self.cursor(generation)
        return Wanted(
            cursor["after"] if cursor else None, self._ledger.schema(generation), UNSEEN in generation.notes
        )

    def _accept(self, number: int, reading: Reading) -> Generation | None:
        """Notes what the reading shows. Returns the generation that its rows belong to, if any."""
        ledger = self._ledger
        generation = ledger.live.get(reading.name)
        if generation is None or generation.number != number or reading.obstacle:
            return None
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
        generation = ledger.observe(reading.name, reading.schema)
        if generation is None or generation.number != number or not needs_rows(generation):
            return None
        if reading.chunk and reading.excluded != set(generation.excluded):
            return None  # The stream has shown a rename since, so the chunk is read again.
        if not reading.schema.key:
            self._handle_keyless(generation)
        if reading.chunk:
            self._move_cursor(generation, reading.chunk)
        return generation

    def _move_cursor(self, generation: Generation, chunk: Chunk) -> None:
        cursor = self.cursor(generation)
        rows = chunk.count + (cursor["rows"] if cursor else 0)
        if chunk.last_key is None:
            self._ledger.update(generation, {SCANNED: True})
            level = logging.INFO if cursor else logging.DEBUG
            log.log(level, "%s: snapshot of %s done.", generation, counted(rows, "row"))
        else:
            self._cursors[generation.topic] = Cursor(
                generation=generation.number, after=chunk.last_key, rows=rows
            )

    def _handle_keyless(self, generation: Generation) -> None:
        if not self._settings.snapshots:
            log.warning("%s has no key, so it is streamed without a snapshot.", generation)
            self._ledger.update(generation, {REQUESTED: None}, snapshot="never")
            return
        waiting = [name for name in self._ledger.due if needs_rows(self._ledger.live[name])]
        others = keyless_tables(self._session, self._settings.selection, waiting)
        [finding] = keyless_findings(sorted({table_of(generation), *others}))
        raise Stop(str(finding))
