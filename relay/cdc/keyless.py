"""Keeps the records of tables without a key countable: each is there once, and they are in order."""

from collections.abc import Iterator
from itertools import repeat

from relay.cdc.generations.store import GenerationStore
from relay.cdc.settings import CaptureSettings
from relay.publish.source import Batch


def review_keyless(store: GenerationStore, settings: CaptureSettings) -> None:
    """Call it when the relay begins to lead, before anything changes which generations are numbered.

    Without transactions, the last leader may have published records that its position does not count.
    A new generation takes those that are about to be sent again, so that no generation has one twice.
    """
    for name, generation in list(store.live.items()):
        schema = store.schema(generation)
        if schema and not schema.key and not (generation.numbered and settings.numbers_batches):
            store.begin(name, "it has no key, and its records may repeat")


def in_one_partition(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The producer would spread records without a key, and a row's delete could overtake its insert."""
    for batch in batches:
        for run in batch.runs:
            if run.keys and run.keys[0] is None:
                run.partitions = repeat(0)
        yield batch
        del batch
