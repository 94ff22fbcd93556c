"""One term of change capture: the stream, its DDL and the snapshots, merged into batches."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace

from relay.binlog.capture import Skipped, Statement
from relay.binlog.delivery import Undeliverable
from relay.binlog.position import server_end
from relay.binlog.stream import BinlogStream
from relay.cdc.batch_builder import BatchBuilder
from relay.cdc.cascades.foreign_keys import ForeignKeys
from relay.cdc.cascades.refresh import Refresher
from relay.cdc.ddl.copies import mark_changing_copies
from relay.cdc.ddl.effects import apply_effect, table_effects, tokens_of
from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.decode_pool import DecodePool
from relay.cdc.dispatcher import TableDispatcher
from relay.cdc.generations.store import GenerationStore
from relay.cdc.inventory import list_columns
from relay.cdc.opening import adopt
from relay.cdc.position import CapturePosition
from relay.cdc.rejections import RejectedRow
from relay.cdc.report import Reporter
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.reader import ChunkReader
from relay.cdc.snapshot.rounds import Snapshots
from relay.cdc.unlogged import UnloggedWatch
from relay.core.activity import Activity
from relay.core.errors import Stop
from relay.formats.envelope import Envelope
from relay.kafka.records import Run
from relay.model.schema import TableName
from relay.mysql.session import Session
from relay.publish.source import Batch

log = logging.getLogger(__name__)

_READ_BYTES = 1_000_000
_READ_ROWS = 4_000
_PARTS_OF_A_SHORT_READ = 3
_LONGEST_GATHERING = 0.5
_IDLE_WAIT = 0.4
_SHORT_WAIT = 0.02
# A position that only other tables have moved is stored this often.
_QUIET_POSITION_INTERVAL = 2.0
_REPORT_INTERVAL = 0.5
_CHECK_INTERVAL = 10.0


class CaptureTask:
    def __init__(
        self,
        session: Session,
        settings: CaptureSettings,
        ledger: GenerationStore,
        lanes: TableDispatcher,
        sharing: DecodePool,
        stream: BinlogStream,
        position: CapturePosition,
        activity: Activity,
    ) -> None:
        self._session = session
        self._settings = settings
        self._ledger = ledger
        self._lanes = lanes
        self._outboxes = lanes.outboxes
        self._sharing = sharing
        self._stream = stream
        self._stored = position
        self._stored_at = time.monotonic()
        reader = ChunkReader(session, settings, ledger.exclusions)
        self._snapshots = Snapshots(reader, settings, ledger, stream, position.cursors)
        self._foreign_keys = ForeignKeys(session, settings, ledger, lanes, stream)
        self._unlogged = UnloggedWatch(session, position)
        self._refresher = Refresher(ledger)
        self._reporter = Reporter(activity, session, ledger)
        self._goal = server_end(session)
        # The tables that the server had at the start, until the stream has come that far.
        self._listed: set[TableName] | None = None
        self._rejected: RejectedRow | None = None
        self._next_report = 0.0
        self._next_check = time.monotonic() + _CHECK_INTERVAL
        ledger.note_server(self._goal.server)

    def stop_before(self, row: RejectedRow) -> None:
        """Has `run` publish what does not depend on this row, and then stop."""
        if row.place:
            cause = Undeliverable(row.message, row.table, is_skippable=row.is_skippable)
            self._stream.stop_before(row.place, cause)
        else:
            log.warning("The snapshot of %s.%s waits while the others are taken. %s", *row.table, row.message)
            self._rejected = row
            self._snapshots.scheduler.withhold(row.table)

    def run(self, tables: list[TableName], *, drain: bool) -> Iterator[Batch]:
        self._listed = set(tables)
        ledger, stream, snapshots = self._ledger, self._stream, self._snapshots
        has_refreshed = False
        while True:
            for events in self._outboxes.recover(stream):
                recovered = BatchBuilder()
                recovered.add(events)
                yield self._batch(recovered, more=False, final=True)
            self._stop_if_only_the_rejected_row_is_left()
            gathered = self._read_stream(0 if drain and self._is_settled() else self._patience())
            self._outboxes.follow(stream)
            if self._listed is not None and stream.reached(self._goal):
                self._reconcile(self._listed)
            if drain and self._is_settled():
                if has_refreshed or not ledger.stale:
                    break
                # Once is enough: later cascades are not part of what existed at the start.
                has_refreshed = True
                self._refresher.step(hurry=True)
            elif not drain and not stream.more:
                self._refresher.step()
            gathered.add(snapshots.advance())
            more = stream.more or (snapshots.is_reading and gathered.size > 0)
            yield self._batch(gathered, more=more, final=stream.stopped_at is not None)
            del gathered
            snapshots.finish_round()
            ledger.seal()
            self._look_around()
        yield self._batch(gathered, more=False, final=True)
        ledger.check_topics()
        self._reporter.finish()

    def _is_settled(self) -> bool:
        ledger = self._ledger
        return self._listed is None and not (ledger.outstanding or ledger.has_changes or self._outboxes.due)

    def _stop_if_only_the_rejected_row_is_left(self) -> None:
        ledger, row = self._ledger, self._rejected
        is_caught_up = self._listed is None and not ledger.has_changes
        if row and is_caught_up and row.table in ledger.due:
            waiting = ledger.due.keys() & {
                *self._snapshots.scheduler.withheld,
                *self._snapshots.scheduler.blocked,
            }
            if ledger.outstanding <= len(waiting):
                raise Stop(row.message)

    def _read_stream(self, wait: float) -> BatchBuilder:
        stream, gathered = self._stream, BatchBuilder()
        deadline = time.monotonic() + wait + _LONGEST_GATHERING
        while True:
            is_backlog = stream.more and not self._snapshots.needs_keys
            self._lanes.postpone(self._sharing.wants_next_read(backlog=is_backlog))
            # Short reads give the second process its next job sooner.
            parts = _PARTS_OF_A_SHORT_READ if self._sharing.is_busy else 1
            notice = stream.read(_READ_BYTES // parts, _READ_ROWS // parts, wait)
            runs = self._lanes.take()
            self._sharing.submit(runs)
            self._snapshots.note(runs)
            gathered.add(runs)
            if isinstance(notice, Statement):
                gathered.add(self._apply_statement(notice))
            elif notice:
                self._apply_skip(notice)
            if not stream.more or gathered.is_enough or self._outboxes.due or time.monotonic() > deadline:
                return gathered
            wait = 0

    def _patience(self) -> float:
        ledger, end = self._ledger, self._snapshots.high_watermark
        if ledger.has_changes or self._stream.more or (end and self._stream.reached(end)):
            return 0
        if self._listed is not None:
            return 0 if self._stream.reached(self._goal) else _SHORT_WAIT
        return _SHORT_WAIT if ledger.outstanding > len(self._snapshots.scheduler.blocked) else _IDLE_WAIT

    def _apply_statement(self, statement: Statement) -> list[Run]:
        tokens = tokens_of(statement)
        known = {*self._ledger.live, *self._lanes.cascades.tables, *(self._listed or ())}
        effects = table_effects(tokens, statement.database, self._settings.selection, known)
        verb = tokens[0].keyword if tokens else ""
        if statement.may_be_temporary and verb in ("ALTER", "TRUNCATE"):
            effects = [replace(effect, action=Action.CHANGED) for effect in effects]
        effects = mark_changing_copies(self._session, statement, tokens, effects, self._lanes.captures)
        cause = f"of the {verb} at {statement.origin.file}:{statement.origin.position}"
        self._ledger.exclusions.lineage.follow(effects)
        runs = []
        for effect in effects:
            if self._lanes.captures(effect.table):
                if verb == "TRUNCATE" and self._settings.truncate_records:
                    runs += self._truncate_record(effect, statement)
                self._snapshots.discard(effect.table)
                apply_effect(self._ledger, effect, cause)
        self._foreign_keys.follow(statement, tokens, effects)
        return runs

    def _truncate_record(self, effect: Effect, statement: Statement) -> list[Run]:
        generation = self._ledger.live.get(effect.table)
        if generation is None or (schema := self._ledger.schema(generation)) is None:
            return []
        value = Envelope(schema, self._settings.record_options(frozenset())).truncate(statement.origin)
        return [Run(generation.topic, [None], [value], self._ledger.headers(generation))]

    def _apply_skip(self, skipped: Skipped) -> None:
        if skipped.tables is None and self._ledger.exclusions.are_in_force:
            self._ledger.exclusions.bridge_gap(list_columns(self._session, self._settings.selection))
        fold = self._settings.selection.fold
        names = list(self._ledger.live) if skipped.tables is None else list(map(fold, skipped.tables))
        self._outboxes.note_passed(None if skipped.tables is None else names)
        for name in names:
            self._ledger.mark_stale(
                self._lanes.cascades.descendants(name), "skipped changes may have cascaded"
            )
        for name in filter(self._lanes.captures, names):
            self._ledger.begin(name, f"changes were skipped at {skipped.place}")
        self._foreign_keys.load()

    def _reconcile(self, listed: set[TableName]) -> None:
        """Catches the tables whose coming or going the stream did not show."""
        self._listed = None
        adopt(self._ledger, sorted(listed))
        for name in self._ledger.live.keys() - listed:
            self._ledger.recheck_columns(name)

    def _batch(self, gathered: BatchBuilder, *, more: bool, final: bool = False) -> Batch:
        ledger, on_commit = self._ledger, None
        runs = data = gathered.runs()
        if ledger.has_changes:
            messages, on_commit = ledger.save()
            runs = [messages, *runs]
            self._stream.forget_tables()
        ledger.note_written(run.topic for run in data)
        due = (
            None if self._listed is not None else ledger.outstanding + len(ledger.stale) + self._outboxes.due
        )
        now = time.monotonic()
        if not (runs or final or due != self._stored.due or now - self._stored_at > _QUIET_POSITION_INTERVAL):
            return Batch(more=more)
        stream, stopped_at = self._stream.position(), self._stream.stopped_at
        # A relay that has only been started again is still where it stopped.
        earlier_stop = self._stored.stopped_at if stream == self._stored.stream else None
        position = replace(
            self._stored,
            stream=stream,
            accepted_gtids=self._unlogged.accepted_at(stream),
            stopped_at=str(stopped_at) if stopped_at else earlier_stop,
            outboxes=self._outboxes.stored(),
            skipped_events=list(self._outboxes.skipped_events),
            revision=ledger.revision,
            cursors=self._snapshots.cursors(),
            due=due,
        )
        if not runs and position == self._stored:
            return Batch(more=more)
        self._stored, self._stored_at = position, now
        return Batch(runs, position.encode(), more, on_commit, gathered.size)

    def _look_around(self) -> None:
        self._unlogged.look(self._stored)
        now = time.monotonic()
        if now >= self._next_report:
            self._reporter.report(self._stream, self._snapshots)
            self._next_report = now + _REPORT_INTERVAL
        if now >= self._next_check:
            self._ledger.check_topics()
            # This also keeps the session from timing out.
            self._stream.reached(server_end(self._session))
            self._next_check = now + _CHECK_INTERVAL
