"""Retries and discards dead letters, beside running sinks or without one."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby

from relay.core.errors import BadInput, BadRecord
from relay.model.generation import Stamp
from relay.sink.applier import Applier
from relay.sink.dead_letters.bisection import attempt
from relay.sink.dead_letters.table import (
    DeadLetter,
    DeadLetterTable,
    read_dead_letters,
    read_record,
    set_cause,
)
from relay.sink.handlers.aggregate_types import AggregateTypes
from relay.sink.handlers.applier import Handler, HandlerApplier
from relay.sink.handlers.projection import Projection
from relay.sink.mirror.applier import MirrorApplier
from relay.sink.offsets import Offsets
from relay.sink.schema_follower import covers
from relay.sink.state import Published, stored_mirrors, stored_templates
from relay.sink.target import TargetConnection

_FIRST_IN_QUEUE = "It waited behind a dead letter that was discarded. Retry it."


@dataclass
class RetryCounts:
    applied: int = 0
    failed: int = 0
    waiting: int = 0


@dataclass
class _StoredTables:
    tables: dict[str, Published]
    views: None = None

    def explain(self, topic: str, stamp: Stamp) -> Published:
        if topic not in self.tables or not covers(self.tables[topic], stamp):
            raise BadRecord(f"No table is known for the record's generation of {topic}.")
        return self.tables[topic]

    def servers(self, relay: str) -> set[str]:
        return set()

    def last_said_of(self, published: Published) -> Published:
        return published


def retry(target: TargetConnection, chosen: Sequence[DeadLetter], handler: Handler | None) -> RetryCounts:
    """Applies the whole queue of each chosen key in its order, up to the first that fails."""
    outcome = RetryCounts()
    for (group, topic), of_topic in _by_topic(chosen):
        offsets = Offsets(target, group)
        with _applier(target, offsets, topic, handler) as applier:
            for dead_letter in {
                (each.id if each.key is None else each.key): each for each in of_topic
            }.values():
                with target.transaction():
                    offsets.lock_topic(topic)
                    _retry_queue(target, applier, dead_letter, outcome)
    return outcome


def discard(target: TargetConnection, chosen: Sequence[DeadLetter]) -> None:
    for (group, topic), of_topic in _by_topic(chosen):
        with target.transaction():
            Offsets(target, group).lock_topic(topic)
            DeadLetterTable(target, group).remove([dead_letter.id for dead_letter in of_topic])
            # A queue holds back later events only while one of its records counts as failed.
            for dead_letter in {each.key: each for each in of_topic if each.key is not None}.values():
                if (queue := _queue_of(target, dead_letter)) and queue[0].waiting:
                    set_cause(target.session, queue[0], _FIRST_IN_QUEUE)


def _by_topic(chosen: Sequence[DeadLetter]) -> list[tuple[tuple[str, str], list[DeadLetter]]]:
    def place(dead_letter: DeadLetter) -> tuple[str, str]:
        return dead_letter.group, dead_letter.topic

    return [(each, list(of_topic)) for each, of_topic in groupby(sorted(chosen, key=place), place)]


def _queue_of(target: TargetConnection, dead_letter: DeadLetter) -> list[DeadLetter]:
    """The dead letters with the same key, read afresh, since a running sink may have changed them."""
    if dead_letter.key is None:
        return read_dead_letters(target.session, "id = %s", [dead_letter.id])
    where = "group_id = %s AND topic = %s AND record_key = %s"
    return read_dead_letters(target.session, where, [dead_letter.group, dead_letter.topic, dead_letter.key])


def _retry_queue(
    target: TargetConnection, applier: Applier, chosen: DeadLetter, outcome: RetryCounts
) -> None:
    session = target.session
    queue = _queue_of(target, chosen)
    for done, dead_letter in enumerate(queue, 1):
        if (record := read_record(session, dead_letter)) is None:
            continue
        if error := attempt(target, applier, {(dead_letter.topic, dead_letter.partition): [record]}):
            set_cause(session, dead_letter, str(error))
            outcome.failed += 1
            outcome.waiting += len(queue) - done
            return
        DeadLetterTable(target, dead_letter.group).remove([dead_letter.id])
        outcome.applied += 1


@contextmanager
def _applier(
    target: TargetConnection, offsets: Offsets, topic: str, handler: Handler | None
) -> Iterator[Applier]:
    descriptions = [stored.applier for stored in offsets.read(topic).values()]
    if not descriptions:
        raise BadInput(f"The group {offsets.group} has no offsets for {topic}. Start its sink first.")
    kind, _, name = descriptions[0].partition(" ")
    types = AggregateTypes(stored_templates(target.session, offsets.group))
    if kind == MirrorApplier.description:
        with ExitStack() as locks:
            # Held throughout, so that no swap puts an old generation's record into a new table.
            for each in stored_mirrors(target.session):
                if each.topic == topic:
                    locks.enter_context(target.locked(each.table))
            found = {each.topic: each.published for each in stored_mirrors(target.session)}
            applier = MirrorApplier(target, offsets, _StoredTables(found))
            applier.sync_schema([topic])
            yield applier
    elif kind == "table":
        yield Projection(target, name, types)
    elif handler is None or handler.name != name:
        # Importing what a table names would let whoever can write there run code here.
        raise BadInput(
            f"The dead letters of {topic} in the group {offsets.group} are for its handler. "
            f"Give --handler {name}, or choose others with --group."
        )
    else:
        yield HandlerApplier(target, handler, types)
        # The handler's sql_mode must not reach the next topic's records.
        target.disconnect()
