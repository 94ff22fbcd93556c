"""The capture loop. It merges the stream, its DDL and the snapshots into batches."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import replace

from relay.binlog.delivery import Undeliverable
from relay.binlog.items import LoggedStatement, Skipped
from relay.binlog.position import server_end
from relay.binlog.stream import BinlogStream
from relay.cdc.batch_builder import BatchBuilder
from relay.cdc.capture_filter import CaptureFilter
from relay.cdc.cascades.reach import StaleTables
from relay.cdc.cascades.records import CascadeRecords
from relay.cdc.cascades.refresh import RefreshPacer
from relay.cdc.ddl.effects import table_effects, tokens_of
from relay.cdc.ddl.follower import AlterFollower
from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.ddl.swaps import Statement, SwapFollower
from relay.cdc.declarations import Declarations
from relay.cdc.decode_pool import DecodePool
from relay.cdc.definitions import Definitions
from relay.cdc.dispatcher import TableDispatcher
from relay.cdc.generations.store import GenerationStore
from relay.cdc.inventory import list_columns
from relay.cdc.numbering import BatchNumbers
from relay.cdc.opening import adopt
from relay.cdc.outbox.catch_up import OutboxTables
from relay.cdc.position import CapturePosition
from relay.cdc.privacy_checks import check_masks
from relay.cdc.rejections import RejectedRow
from relay.cdc.report import Reporter
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.reader import ChunkReader
from relay.cdc.snapshot.rounds import Snapshots
from relay.cdc.unlogged import UnloggedWatch
from relay.core.activity import Activity
from relay.core.errors import Stop
from relay.formats.pipeline import RecordPipeline
from relay.kafka.records import Run
from relay.model.schema import TableName
from relay.mysql.database import Database
from relay.mysql.session import Session
from relay.publish.source import Batch

log = logging.getLogger(__name__)

_READ_BYTES = 1_000_000
_READ_ROWS = 4_000
_PARTS_OF_A_SHORT_READ = 3
_LONGEST_BATCH = 0.5
_IDLE_WAIT = 0.4
_SHORT_WAIT = 0.02
# A position that only other tables have moved is stored this often. `relay wait` may have to wait for that.
_QUIET_POSITION_INTERVAL = 0.2
# During a snapshot, the stream's records are committed at least this often.
_LIVE_INTERVAL = 0.2
_REPORT_INTERVAL = 0.5
_CHECK_INTERVAL = 10.0


class CaptureTask:
    def __init__(
        self,
        database: Database,
        session: Session,
        settings: CaptureSettings,
        store: GenerationStore,
        declarations: Declarations,
        tables: CaptureFilter,
        outboxes: OutboxTables,
        cascades: CascadeRecords,
        pool: DecodePool,
        stream: BinlogStream,
        numbers: BatchNumbers,
        position: CapturePosition,
        activity: Activity,
    ) -> None:
        self._session = session
        self._settings = settings
        self._store = store
        self._declarations = declarations
        self._tables = tables
        self._outboxes = outboxes
        self._cascades = cascades
        self._dispatcher = TableDispatcher(settings, tables, store, outboxes, cascades)
        self._definitions = Definitions(stream.database, session, settings, store)
        self._pool = pool
        self._stream = stream
        self._numbers = numbers
        self._stored = position
        self._stored_at = time.monotonic()
        reader = ChunkReader(session, database, settings, store.exclusions)
        self._snapshots = Snapshots(reader, settings, store, stream, position)
        self._alters = AlterFollower(session, store)
        self._swaps = SwapFollower(session, store, settings.selection, position.online_changes)
        self._unlogged = UnloggedWatch(session, position)
        self._refresh_pacer = RefreshPacer(uses_views=settings.cascades == "records")
        self._reporter = Reporter(activity, session, store)
        self._end_at_start = server_end(session)
        # The tables that the server had at the start, until the stream has come that far.
        self._listed: set[TableName] | None = None
        self._rejected: RejectedRow | None = None
        self._changes_due_at, self._hurried_at = math.inf, 0.0
        self._next_report = 0.0
        self._next_check = time.monotonic() + _CHECK_INTERVAL
        store.note_server(self._end_at_start.server)

    def close(self) -> None:
        self._snapshots.keyless.close()

    def stop_before(self, row: RejectedRow) -> None:
        """Makes `run` publish all that does not depend on a row that Kafka rejects, and then stop."""
        if row.place:
            cause = Undeliverable(row.message, row.table, is_skippable=row.is_skippable)
            self._stream.stop_before(row.place, cause)
        else:
            log.warning("The snapshot of %s.%s waits while the others are taken. %s", *row.table, row.message)
            self._rejected = row
            self._snapshots.scheduler.withhold(row.table)

    def run(self, tables: list[TableName], *, drain: bool) -> Iterator[Batch]:
        """Yields a batch about twice a second at least. Pass them through `DecodePool.in_order`."""
        self._listed = set(tables)
        store, stream, snapshots = self._store, self._stream, self._snapshots
        has_refreshed = False
        while True:
            for events in self._outboxes.recover(stream):
                recovered = BatchBuilder()
                recovered.add(events)
                yield self._batch(recovered, more=False, final=True)
            self._stop_if_only_the_rejected_row_is_left()
            builder = self._read_stream(0 if drain and self._is_settled() else self._longest_wait())
            self._outboxes.follow(stream)
            if self._listed is not None and stream.reached(self._end_at_start):
                self._reconcile(self._listed)
            if drain and self._is_settled():
                if has_refreshed or not store.stale:
                    break
                # Once is enough: later cascades are not part of what existed at the start.
                has_refreshed = True
                self._refresh_stale_tables(hurry=True)
            elif not drain and not stream.more:
                self._refresh_stale_tables()
            is_urgent = self._has_waiting_changes(builder)
            # A chunk could still show rows whose deletes are published, since the position is before them.
            if not self._cascades.is_partly_published:
                size = builder.size
                builder.add(snapshots.advance())
                self._refresh_pacer.note_turn(has_rows=builder.size > size)
            more = stream.more or (snapshots.is_reading and builder.size > 0 and not is_urgent)
            more &= not self._declarations.must_end_batch
            yield self._batch(builder, more=more, final=stream.stopped_at is not None)
            self._declarations.note_written()
            del builder
            snapshots.finish_round()
            store.seal()
            self._alters.learn_traits(stream)
            if not stream.more:
                self._swaps.search_zero_dates()
            self._housekeeping()
        yield self._batch(builder, more=False, final=True)
        store.check_topics()
        self._reporter.finish()

    def _has_waiting_changes(self, builder: BatchBuilder) -> bool:
        """Whether to commit now. A snapshot's chunks may share a Kafka transaction for seconds."""
        now = time.monotonic()
        if builder.size:
            self._changes_due_at = min(self._changes_due_at, max(now, self._hurried_at + _LIVE_INTERVAL))
        if now < self._changes_due_at:
            return False
        self._changes_due_at, self._hurried_at = math.inf, now
        return True

    def _is_settled(self) -> bool:
        store = self._store
        has_work = (
            self._snapshots.outstanding or store.has_changes or store.lacking_traits or self._outboxes.due
        )
        return self._listed is None and not (has_work or self._swaps.due or self._is_inside_transaction())

    def _is_inside_transaction(self) -> bool:
        """Whether the records so far hold only a part of some source transaction."""
        return self._stream.is_inside_transaction or self._cascades.is_partly_published

    def _stop_if_only_the_rejected_row_is_left(self) -> None:
        store, row, scheduler = self._store, self._rejected, self._snapshots.scheduler
        is_caught_up = self._listed is None and not store.has_changes
        if row and is_caught_up and row.table in store.due:
            waiting = store.due.keys() & {*scheduler.withheld, *scheduler.blocked}
            if store.outstanding <= len(waiting):
                raise Stop(row.message)

    def _refresh_stale_tables(self, *, hurry: bool = False) -> None:
        store = self._store
        if not store.outstanding and self._refresh_pacer.may_start(has_stale=bool(store.stale), hurry=hurry):
            for name in list(store.stale):
                store.begin(name, store.live[name].stale or "")

    def _mark_stale(self, stale: StaleTables) -> None:
        for name, reason in stale.items():
            self._store.mark_stale([name], reason)

    def _read_stream(self, wait: float) -> BatchBuilder:
        stream, pool, builder = self._stream, self._pool, BatchBuilder()
        deadline = time.monotonic() + wait + _LONGEST_BATCH
        while True:
            uses_pool = pool.wants_next_read(backlog=stream.more and not self._snapshots.needs_keys)
            # Short reads give the second process its next job sooner.
            parts = _PARTS_OF_A_SHORT_READ if pool.is_busy else 1
            read = stream.read(_READ_BYTES // parts, wait)
            result = self._dispatcher.dispatch(
                read, _READ_ROWS // parts, pool.row_sizes if uses_pool else None
            )
            pool.submit(result.runs)
            self._snapshots.note(result.runs)
            builder.add(result.runs)
            if result.refusal:
                stream.refuse(result.refusal)
            elif isinstance(result.notice, LoggedStatement):
                builder.add(self._apply_statement(result.notice))
            elif result.notice:
                self._apply_skip(result.notice)
            self._cascades.tend(stream.position())
            self._mark_stale(self._cascades.take_stale())
            if not stream.more or self._may_end(builder) or self._outboxes.due or time.monotonic() > deadline:
                return builder
            if self._declarations.must_end_batch:
                return builder
            wait = 0

    def _may_end(self, builder: BatchBuilder) -> bool:
        """A batch ends between source transactions where it can, and a span ends with its transaction."""
        is_in_span = self._numbers.span_start is not None
        if self._is_inside_transaction():
            return builder.is_enough if is_in_span else builder.is_full
        return builder.is_enough or is_in_span

    def _longest_wait(self) -> float:
        store, end = self._store, self._snapshots.high_watermark
        if store.has_changes or self._stream.more or (end and self._stream.reached(end)):
            return 0
        if self._snapshots.is_reading:
            return 0
        if self._listed is not None:
            return 0 if self._stream.reached(self._end_at_start) else _SHORT_WAIT
        if self._snapshots.outstanding + self._swaps.due > len(self._snapshots.scheduler.blocked):
            return _SHORT_WAIT
        until_position_is_due = self._stored_at + _QUIET_POSITION_INTERVAL - time.monotonic()
        return until_position_is_due if until_position_is_due > 0 else _IDLE_WAIT

    def _apply_statement(self, statement: LoggedStatement) -> list[Run]:
        tokens = tokens_of(statement)
        known = {*self._store.live, *self._tables.cascades.tables, *(self._listed or ())}
        effects = table_effects(tokens, statement.database, self._settings.selection, known)
        verb = tokens[0].keyword if tokens else ""
        if statement.may_be_temporary and verb in ("ALTER", "TRUNCATE"):
            effects = [replace(effect, action=Action.CHANGED) for effect in effects]
        cause = f"of the {verb} at {statement.origin.file}:{statement.origin.position}"
        as_run = Statement(statement, tokens, effects)
        statement, tokens, effects = self._swaps.translate(as_run)
        self._store.exclusions.lineage.follow(effects)
        self._definitions.follow_ddl(tokens, statement.database, effects)
        self._declarations.follow_ddl(tokens, (each for each in effects if self._tables.captures(each.table)))
        runs = []
        for effect in effects:
            if self._tables.captures(effect.table):
                if effect.action is not Action.DROPPED:
                    check_masks(self._session, self._settings, effect.table)
                if verb == "TRUNCATE" and self._settings.truncate_records:
                    runs += self._truncate_record(effect, statement)
                self._snapshots.discard(effect.table, is_only_ensured=effect.action is Action.ENSURED)
                self._alters.follow(statement, tokens, effect, cause)
        # Foreign keys go with the tables that were really renamed.
        self._cascades.resolver.follow_ddl(*as_run, self._stream.position())
        return runs

    def _truncate_record(self, effect: Effect, statement: LoggedStatement) -> list[Run]:
        generation = self._store.live.get(effect.table)
        if generation is None or (schema := self._store.schema(generation)) is None:
            return []
        # The schema is the published one, which has been through the transforms.
        pipeline = RecordPipeline(
            schema, replace(self._settings.record_options(schema, frozenset()), transforms=())
        )
        value = pipeline.format.envelope.truncate(statement.origin)
        return [Run(generation.topic, [None], [value], self._store.headers(generation))]

    def _apply_skip(self, skipped: Skipped) -> None:
        if skipped.tables is None and self._store.exclusions.are_in_force:
            self._store.exclusions.bridge_gap(list_columns(self._session, self._settings.selection))
        fold = self._settings.selection.fold
        names = list(self._store.live) if skipped.tables is None else list(map(fold, skipped.tables))
        self._outboxes.note_passed(None if skipped.tables is None else names)
        self._cascades.resolver.follow_skip(names)
        self._mark_stale(self._cascades.take_stale())
        for name in filter(self._tables.captures, names):
            self._store.begin(name, f"changes were skipped at {skipped.place}")

    def _reconcile(self, listed: set[TableName]) -> None:
        """Notes the tables that were created or dropped where the stream could not see it."""
        self._listed = None
        adopt(self._store, sorted(listed))
        for name in self._store.live.keys() - listed:
            self._store.recheck_columns(name)

    def _batch(self, builder: BatchBuilder, *, more: bool, final: bool = False) -> Batch:
        store, on_commit = self._store, None
        data = builder.runs()
        runs = data + self._numbers.mark(data, continues=self._is_inside_transaction())
        runs += self._cascades.stored_keys.save()
        self._definitions.publish()
        self._declarations.publish()
        if store.has_changes:
            messages, on_commit = store.save()
            runs = [messages, *runs]
            self._dispatcher.recheck_routes()
        store.note_written(run.topic for run in data)
        waiting = self._snapshots.outstanding + self._swaps.due + len(store.stale) + self._outboxes.due
        due = None if self._listed is not None else waiting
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
            revision=store.revision,
            cursors=self._snapshots.cursors(),
            repairs=self._snapshots.scheduler.repairs.stored(),
            cascade=self._cascades.progress(),
            foreign_keys=self._cascades.stored_keys.checksum_at(stream),
            online_changes=self._swaps.stored(),
            due=due,
            batch=self._numbers.last,
            span_start=self._numbers.span_start,
        )
        if not runs and position == self._stored:
            return Batch(more=more)
        self._stored, self._stored_at = position, now
        return Batch(runs, position.encode(), more, on_commit, builder.size)

    def _housekeeping(self) -> None:
        self._unlogged.look(self._stored)
        now = time.monotonic()
        if now >= self._next_report:
            self._reporter.report(self._stream, self._snapshots)
            self._next_report = now + _REPORT_INTERVAL
        if now >= self._next_check:
            self._store.check_topics()
            # This also keeps the session from timing out.
            self._stream.reached(server_end(self._session))
            self._next_check = now + _CHECK_INTERVAL
