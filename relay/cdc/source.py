"""Change capture as a source of the publishing loop."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace

import orjson

from relay.binlog.position import End, has_reached, server_end
from relay.binlog.stream import BinlogStream
from relay.cdc.capture_filter import CaptureFilter
from relay.cdc.cascades.opening import open_cascades
from relay.cdc.cascades.standby import ViewKeeper
from relay.cdc.declarations import Declarations
from relay.cdc.decode_pool import DecodePool
from relay.cdc.exclusions.guard import Exclusions
from relay.cdc.generations.data_topics import DataTopics
from relay.cdc.generations.schema_topics import read_schema_topic
from relay.cdc.generations.store import GenerationStore
from relay.cdc.inventory import (
    list_columns,
    list_tables,
)
from relay.cdc.keyless import in_one_partition, review_keyless
from relay.cdc.numbering import BatchNumbers, review_numbering
from relay.cdc.opening import (
    adopt,
    choose_start,
    refuse_impossible_snapshots,
    review_generations,
)
from relay.cdc.outbox.catch_up import OutboxTables
from relay.cdc.position import CapturePosition
from relay.cdc.preflight import check_selection, require_server, require_stored_state, require_whole_binlog
from relay.cdc.rejections import RejectedRow, rejected_row
from relay.cdc.reshaping import RejectedEnvelope, Reshaping
from relay.cdc.settings import KIND, CaptureSettings
from relay.cdc.task import CaptureTask
from relay.cdc.unlogged import executed_gtids, require_all_logged, unlogged_gtids
from relay.core.activity import Activity
from relay.core.checks import enforce
from relay.core.errors import Stop
from relay.kafka.admin import COMPACTED_CONFIG, Admin
from relay.kafka.records import Rejected
from relay.kafka.topic_admin import require_compacted
from relay.model.schema import TableName
from relay.mysql.catalog import ignores_case
from relay.mysql.database import Database
from relay.publish.source import Batch, Position, Source


class ChangeSource(Source):
    kind = KIND

    def __init__(
        self,
        database: Database,
        options: CaptureSettings,
        activity: Activity,
        *,
        drain: bool,
        transactional: bool,
    ) -> None:
        self.settings = options.shared()
        self._database = database
        self._options = replace(options, numbers_batches=transactional)
        self._activity = activity
        self._name = activity.name
        self._drain = drain
        self._transactional = transactional
        self._goal: End | None = None
        self._pool = DecodePool()
        self._avro = None
        if options.avro:
            from relay.cdc.avro_framing import AvroFraming  # Other formats start sooner without it.

            self._avro = AvroFraming(options.avro)
        self._keeper = ViewKeeper(database, activity)
        # What Kafka has rejected: the latest change under None, and a snapshot's row under its table.
        self._rejected_rows: dict[TableName | None, RejectedRow] = {}
        self._rejected_event: Rejected | None = None
        self._approached: set[object] = set()

    def preflight(self) -> None:
        with self._database.connect() as session:
            selection = replace(self._options.selection, ignore_case=ignores_case(session))
            self._options = replace(self._options, selection=selection)
            require_server(session, self._options)
            self._goal = server_end(session)
        if self._avro:
            self._avro.preflight(waits=not self._drain)

    def check(self, position: Position) -> None:
        stored = CapturePosition.decode(position)
        if stored.database not in (None, self._database.name):
            raise Stop(
                f"The name {self._name} belongs to a relay of the database {stored.database}, "
                f"not {self._database.name}. Choose another --name."
            )
        if stored.stream and not stored.requested_all:
            with self._database.connect() as session:
                require_all_logged(session, stored)

    def stand_by(self, read_position: Callable[[], Position | None]) -> None:
        self._keeper.stand_by(self._options, read_position)

    def close(self) -> None:
        self._keeper.views.close()

    def open(self, position: Position | None, admin: Admin) -> Generator[Batch, None, None]:
        if position:
            self.check(position)
        if self._avro:
            self._avro.require_end_of_outage()
        stored = CapturePosition.decode(position)
        schema_topic = read_schema_topic(admin, self._name)
        require_stored_state(self._name, stored, schema_topic)
        options, views = self._options, self._keeper.views
        self._keeper.lead(options, starts_afresh=stored.stream is None or stored.requested_all)
        with self._database.connect() as session:
            start = choose_start(self._database, session, self._name, options, stored)
            if stored.accepted_gtids is None or stored.requested_all:
                start = replace(start, accepted_gtids=executed_gtids(session))
            tables = list_tables(session, options.selection)
            require_whole_binlog(session, tables, options)
            is_first = not schema_topic.servers and not stored.revision
            exclusions = Exclusions(schema_topic, options.selection, options.privacy)
            enforce(check_selection(session, options, exclusions, first_run=is_first))
            if (
                exclusions.are_in_force
                and stored.requested_all
                and (start.stream != stored.stream or unlogged_gtids(session, stored))
            ):
                exclusions.bridge_gap(list_columns(session, options.selection))
            if position is None:
                # Without transactions, the schema topic must not be the first to show that this name has run.
                position = replace(start, database=self._database.name).encode()
                yield Batch(position=position)
            admin.ensure(schema_topic.topic, partitions=1, config=COMPACTED_CONFIG)
            require_compacted(admin, schema_topic.topic)
            store = GenerationStore(
                schema_topic, DataTopics(admin, self._name), self._name, options, exclusions
            )
            declarations = Declarations(self._database, options, store)
            options = replace(options, declared=declarations.of)
            outboxes = OutboxTables(session, options, stored, self._rejected_event)
            if stored.requested_all and start.stream != stored.stream:
                outboxes.note_passed(None)
            stored, start = refuse_impossible_snapshots(session, options, store, stored, start)
            review_generations(schema_topic, store, admin, options, stored)
            review_keyless(store, options)
            review_numbering(store, options)
            numbers = BatchNumbers(stored, schema_topic, is_on=options.numbers_batches)
            if is_first or stored.requested_all:
                adopt(store, tables, requested=stored.requested_all)
            start = replace(start, database=self._database.name, due=None, requested=[], requested_all=False)
            wanted = CaptureFilter(session, options)
            assert start.stream is not None
            cascades = yield from open_cascades(
                self._database, session, options, wanted, store, views, schema_topic, start
            )
            with (
                closing(cascades),
                BinlogStream(self._database, start.stream, wanted, self._name) as stream,
                closing(self._pool),
            ):
                task = CaptureTask(
                    self._database,
                    session,
                    options,
                    store,
                    declarations,
                    wanted,
                    outboxes,
                    cascades,
                    self._pool,
                    stream,
                    numbers,
                    start,
                    self._activity,
                )
                for row in self._rejected_rows.values():
                    task.stop_before(row)
                reshaping = Reshaping(
                    options,
                    schema_topic.schemas,
                    declarations.of_batch,
                    start,
                    self._avro.struct if self._avro else None,
                    self._rejected_event,
                )
                batches = self._pool.in_order(task.run(tables, drain=self._drain))
                batches = in_one_partition(reshaping.apply(batches))
                batches = _committing_before_a_stop(self._avro.frame(batches) if self._avro else batches)
                with closing(task):
                    yield from batches if self._transactional else _schemas_first(batches, position)

    def is_done(self, position: Position) -> bool:
        stored = CapturePosition.decode(position)
        if stored.stream is None or stored.due != 0 or stored.requested or stored.requested_all:
            return False
        if self._goal is None or self._goal.server != stored.stream["server"]:
            with self._database.connect() as session:
                self._goal = server_end(session)
        return has_reached(stored.stream, self._goal)

    def can_approach(self, rejected: Rejected) -> bool:
        is_traced = isinstance(rejected, RejectedEnvelope)
        if is_traced:
            self._rejected_event = None
        read = self._avro.read if self._avro and not is_traced else orjson.loads
        with self._database.connect() as session:
            row = rejected_row(session, self._options, rejected, read)
        # An event or a reshaped record does not show its place, so the next task knows it by its content.
        can_be_found = self._options.selection.outbox_tables or self._options.reshapes
        identity = (row.table, row.place) if row else hash((rejected.topic, rejected.key, rejected.value))
        if identity in self._approached or not (row or can_be_found):
            return False
        self._approached.add(identity)
        if row:
            self._rejected_rows[row.table if row.place is None else None] = row
        else:
            self._rejected_event = rejected
        return True

    def explain(self, rejected: Rejected) -> str:
        return f"The relay cannot go on until the settings of {rejected.topic} let it in."


def _committing_before_a_stop(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The operator's remedy then applies where the relay stopped, and not at some earlier position."""
    try:
        yield from batches
    except Stop:
        yield Batch()
        raise


def _schemas_first(batches: Iterator[Batch], position: Position) -> Iterator[Batch]:
    """Without transactions, a record could otherwise outlive a crash that its generation does not."""
    for batch in batches:
        if len(batch.runs) > 1 and batch.runs[0].is_internal:
            yield Batch(batch.runs[:1], position)
            batch.runs = batch.runs[1:]
        position = batch.position or position
        yield batch
