"""Numbers the batches, so that a sink can apply them in order and keep source transactions whole. No I/O."""

import time
from collections.abc import Callable
from itertools import repeat

from relay.cdc.generations.store import GenerationStore
from relay.cdc.position import CapturePosition
from relay.cdc.settings import CaptureSettings
from relay.kafka.records import Run
from relay.model.batch_mark import BATCH_HEADER, BatchMark
from relay.model.generation import SchemaTopic, span_end_message
from relay.model.schema import TableSchema


class BatchNumbers:
    """`last` and `span_start` belong in the position that goes with the batch last marked."""

    def __init__(
        self,
        position: CapturePosition,
        schema_topic: SchemaTopic,
        *,
        is_on: bool,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._topic = schema_topic.topic
        self._is_on = is_on
        # The clock keeps numbers growing where the last one is lost. No relay makes a batch a microsecond.
        self._next = max(position.batch or 0, schema_topic.span_end, int(clock() * 1e6)) + 1
        self.last = (position.batch or self._next - 1) if is_on else None
        self.span_start = position.span_start
        if is_on and position.batch is None and schema_topic.servers:
            # The lost position may have been inside a span, for whose end the sinks still wait.
            self.span_start = self._next

    def mark(self, runs: list[Run], *, continues: bool) -> list[Run]:
        """Adds the header to one batch's change records. Returns what else has to go into that batch.

        `continues` says that the batch ends inside a source transaction.
        """
        continues &= self._is_on
        ends_span = self.span_start is not None and not continues
        if not (runs or ends_span):
            return []
        number = self._next
        self._next += 1
        self.span_start = (self.span_start or number) if continues else None
        if self._is_on:
            self.last = number
            header = BATCH_HEADER, BatchMark(number, self.span_start).encode()
            for run in runs:
                # Change records share their headers. An outbox table's events have their own, and get none.
                if isinstance(run.headers, repeat):
                    run.headers = repeat([*next(run.headers), header])
        if not ends_span:
            return []
        key, value = span_end_message(number)
        return [Run(self._topic, [key], [value], partitions=[0], is_internal=True)]


def review_numbering(store: GenerationStore, settings: CaptureSettings) -> None:
    """Deals with the generations that began under another delivery, or under a release without numbers."""
    is_on = settings.numbers_batches
    for name, generation in list(store.live.items()):
        if generation.numbered == is_on:
            continue
        schema = store.schema(generation)
        if schema is None:
            store.set_numbered(name, is_on)  # It has no records yet.
        elif not _key_has_spellings(schema):
            store.set_numbered(name, False)
        elif not is_on:
            store.begin(name, "its records are no longer numbered")
        elif settings.snapshots:
            store.begin(name, "a mirror needs numbered records to have its key")


def _key_has_spellings(schema: TableSchema) -> bool:
    """Whether records with different keys, such as 'a' and 'A', can mean the same row of the source."""
    return any(part.prefix for part in schema.key) or any(
        column.collation and not column.labels for column in schema.key_columns
    )
