"""The last stage of change capture, which gives records their final shape, format and topic.

Until here every record is a JSON envelope under its table's own key, in a run of that table alone, and every
delete has its tombstone. Snapshots, repairs and cascades rely on that, and know nothing of shapes.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from functools import cached_property, lru_cache, partial
from itertools import groupby, repeat
from operator import itemgetter

from orjson import dumps

from relay.binlog.position import order
from relay.cdc.position import CapturePosition
from relay.cdc.settings import CaptureSettings
from relay.core.errors import BadRecord
from relay.core.framed import Framed
from relay.formats import transaction_metadata
from relay.formats.envelope import RecordOptions
from relay.formats.masks import MaskColumns
from relay.formats.modes import Declared
from relay.formats.reshaper import Event, Reshaped, Reshaper, without_tombstones
from relay.formats.shape import StructFormat, StructWriter, json_with_schema, plain_json
from relay.formats.transaction_metadata import TransactionCounter
from relay.kafka.records import Rejected, Run
from relay.model.generation import HEADER, Stamp, data_topic
from relay.model.schema import TableName, TableSchema
from relay.publish.source import Batch, Position

_KEPT_RESHAPERS = 4096


class RejectedEnvelope(Rejected):
    """A reshaped record that Kafka rejects, with its key and value as JSON that shows where it came from."""

    def __init__(self, rejected: Rejected, event: Event) -> None:
        BadRecord.__init__(self, str(rejected))
        vars(self).update(vars(rejected), key=event.key and dumps(event.key), value=dumps(event.envelope))


class Reshaping:
    """Given a record that Kafka has `rejected`, it raises `RejectedEnvelope` when it makes that again."""

    def __init__(
        self,
        settings: CaptureSettings,
        schemas: Mapping[str, TableSchema],
        declared: Callable[[TableName], Declared],
        position: CapturePosition,
        avro: StructFormat | None,
        rejected: Rejected | None = None,
    ) -> None:
        self._rejected = rejected
        self._settings = settings
        self._schemas = schemas
        self._declared = declared
        self._format = avro or (json_with_schema if settings.format == "debezium-schemas" else plain_json)
        self._counter = (
            TransactionCounter(position.transaction) if settings.shapes.transaction_topic else None
        )
        self._reshaper = lru_cache(_KEPT_RESHAPERS)(partial(table_reshaper, settings, self._format))

    def apply(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """It blocks and raises as the format does, and raises `Stop` if a shape does not fit its table."""
        return map(self._reshape, batches) if self._settings.reshapes else batches

    def _reshape(self, batch: Batch) -> Batch:
        changes = [run for run in batch.runs if run.keys and _stamp(run)]
        tables = {run.topic for run in changes}
        # Between tables, order matters where they share a topic or count the changes of one transaction.
        needs_order = self._counter or self._rejected or len(set(map(data_topic, tables))) < len(tables)
        if needs_order and all(map(_is_json, changes)):
            reshaped = list(self._in_binlog_order(changes))
        else:
            reshaped = [_run(run, self._reshaped(run)) for run in changes]
        batch.size = max(batch.size + _size(reshaped) - _size(changes), 0)
        batch.runs = [run for run in batch.runs if not _stamp(run)] + [run for run in reshaped if run.keys]
        if self._counter and batch.position:
            batch.runs += self._boundaries(self._counter, batch.position)
        return batch

    def _reshaped(self, run: Run) -> Reshaped:
        if _is_json(run):
            return self._reshaper_of(run).reshape(run.keys, run.values)
        records = Reshaped(run.keys, run.values)
        return records if self._settings.shapes.tombstones else without_tombstones(records)

    def _in_binlog_order(self, runs: list[Run]) -> Iterator[Run]:
        by_table: dict[str, list[tuple[int, Event]]] = defaultdict(list)
        for number, run in enumerate(runs):
            by_table[run.topic] += zip(repeat(number), self._reshaper_of(run).events(run.keys, run.values))
        by_topic: dict[str, list[tuple[int, Event]]] = defaultdict(list)
        reshapers = list(map(self._reshaper_of, runs))
        topics = [data_topic(run.topic) for run in runs]
        for number, event in heapq.merge(*by_table.values(), key=_place):
            if self._counter:
                self._counter.count(event.envelope)
            if self._rejected and self._rejected.topic == topics[number]:
                _compare_with_rejected(self._rejected, reshapers[number], event)
            by_topic[topics[number]].append((number, event))
        for events in by_topic.values():
            for number, stretch in groupby(events, itemgetter(0)):
                yield _run(runs[number], reshapers[number].write(map(itemgetter(1), stretch)))

    def _boundaries(self, counter: TransactionCounter, position: Position) -> list[Run]:
        """Also keeps the counts in the position, where the batch ends inside a transaction."""
        if not CapturePosition.decode(position).is_inside_transaction:
            counter.end()
        position.pop("transaction", None)
        if counter.open:
            position["transaction"] = asdict(counter.open)
        if not (values := counter.take_boundaries()):
            return []
        topic, write_key, write_value = self._transaction_topic
        keys = [write_key({"id": each["id"]}) for each in values]
        return [Run(topic, keys, list(map(write_value, values)))]

    @cached_property
    def _transaction_topic(self) -> tuple[str, StructWriter, StructWriter]:
        topic = self._settings.table_shapes.transaction_topic
        assert topic is not None
        return (
            topic,
            self._format(transaction_metadata.KEY, topic, "key"),
            self._format(transaction_metadata.VALUE, topic, "value"),
        )

    def _reshaper_of(self, run: Run) -> Reshaper:
        schema = self._schemas[Stamp.decode(_stamp(run)).schema_id]
        name = self._settings.selection.fold((schema.database, schema.table))
        return self._reshaper(name, schema, self._declared(name))


def table_reshaper(
    settings: CaptureSettings, format: StructFormat, name: TableName, schema: TableSchema, declared: Declared
) -> Reshaper:
    selection = settings.selection
    modes = replace(settings.modes, boolean_columns=declared.booleans)
    own_topic = selection.own_topic(name)
    # The values are masked already. The schemas only say so.
    masks = MaskColumns(
        tuple(settings.privacy.masks_of(name, (each.name for each in schema.columns)).items())
    )
    return Reshaper(
        schema,
        RecordOptions(
            settings.format, selection.prefix, transforms=(masks,), modes=modes, defaults=declared.defaults
        ),
        settings.table_shapes.shape(name),
        format,
        selection.topic(name),
        selection.routing.merged(own_topic) or own_topic,
    )


def _stamp(run: Run) -> bytes | None:
    """None for the relay's own records and for an outbox table's events, which stay as they are."""
    return dict(next(run.headers) or ()).get(HEADER) if isinstance(run.headers, repeat) else None


def _compare_with_rejected(rejected: Rejected, reshaper: Reshaper, event: Event) -> None:
    keys, values, _ = reshaper.write([event])
    # By its length, since a value may hold the time at which it was made.
    if keys and (keys[0], len(values[0] or b"")) == (rejected.key, len(rejected.value or b"")):
        raise RejectedEnvelope(rejected, event)


def _is_json(run: Run) -> bool:
    """Avro is written at once where no option needs a look into its records."""
    return next(filter(None, run.values), b"").startswith(b"{")


def _size(runs: list[Run]) -> int:
    columns = (run.values for run in runs)
    return sum(
        each.size if isinstance(each, Framed) else sum(map(len, filter(None, each))) for each in columns
    )


def _run(original: Run, reshaped: Reshaped) -> Run:
    run = replace(original, topic=data_topic(original.topic), keys=reshaped.keys, values=reshaped.values)
    if reshaped.headers and isinstance(original.headers, repeat):
        shared = next(original.headers)
        run.headers = [[*shared, *added] for added in reshaped.headers]
    return run


def _place(numbered: tuple[int, Event]) -> tuple[bool, tuple[int, int], bool]:
    """A batch's snapshot rows follow its changes.

    The changes of a compressed transaction all have one place. Its deletes then go first where they can, so
    that a row which moves to another table of the topic is not lost.
    """
    envelope = numbered[1].envelope
    op, source = envelope["op"], envelope["source"]
    return op == "r", order(source["file"], source["pos"]), op != "d"
