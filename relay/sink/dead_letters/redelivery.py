"""Retries and discards dead letters, beside running sinks or without one."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import groupby

from relay.core.errors import BadInput, BadRecord
from relay.model.generation import Stamp
from relay.sink.applier import Applier
from relay.sink.dead_letters import table as letters
from relay.sink.dead_letters.bisection import attempt
from relay.sink.dead_letters.table import DeadLetter
from relay.sink.handlers.aggregate_types import AggregateTypes
from relay.sink.handlers.applier import Handler, HandlerApplier
from relay.sink.handlers.projection import Projection
from relay.sink.mirror import applier as mirror
from relay.sink.offsets import Offsets
from relay.sink.schema_follower import covers
from relay.sink.state import Published, stored_mirrors, stored_templates
from relay.sink.target import Target

_FIRST_IN_LINE = "It waited behind a letter that was discarded. Retry it."


@dataclass
class Outcome:
    applied: int = 0
    failed: int = 0
    waiting: int = 0


@dataclass
class _StoredSources:
    tables: dict[str, Published]

    def explain(self, topic: str, stamp: Stamp) -> Published:
        if topic not in self.tables or not covers(self.tables[topic], stamp):
            raise BadRecord(f"No table is known for the record's generation of {topic}.")
        return self.tables[topic]

    def servers(self, relay: str) -> set[str]:
        return set()


def retry(target: Target, chosen: Sequence[DeadLetter], handler: Handler | None) -> Outcome:
    """An aggregate's letters are applied in their order, up to the first that fails."""
    outcome = Outcome()
    for (group, topic), some in _by_topic(chosen):
        offsets = Offsets(target, group)
        with _applier(target, offsets, topic, handler) as applier:
            for letter in {(each.id if each.key is None else each.key): each for each in some}.values():
                with target.transaction():
                    offsets.lock_topic(topic)
                    _retry_line(target, applier, letter, outcome)
    return outcome


def discard(target: Target, chosen: Sequence[DeadLetter]) -> None:
    for (group, topic), some in _by_topic(chosen):
        with target.transaction():
            Offsets(target, group).lock_topic(topic)
            letters.remove_letters(target.session, [letter.id for letter in some])
            # Later events must still not pass those that waited.
            for letter in {each.key: each for each in some if each.key is not None}.values():
                if (line := _line(target, letter)) and line[0].waiting:
                    letters.set_cause(target.session, line[0], _FIRST_IN_LINE)


def _by_topic(chosen: Sequence[DeadLetter]) -> list[tuple[tuple[str, str], list[DeadLetter]]]:
    def place(letter: DeadLetter) -> tuple[str, str]:
        return letter.group, letter.topic

    return [(each, list(some)) for each, some in groupby(sorted(chosen, key=place), place)]


def _line(target: Target, letter: DeadLetter) -> list[DeadLetter]:
    """The letters of its key, as they are now: a running sink may have superseded or added some."""
    if letter.key is None:
        return letters.read_letters(target.session, "id = %s", [letter.id])
    where = "group_id = %s AND topic = %s AND record_key = %s"
    return letters.read_letters(target.session, where, [letter.group, letter.topic, letter.key])


def _retry_line(target: Target, applier: Applier, chosen: DeadLetter, outcome: Outcome) -> None:
    session = target.session
    line = _line(target, chosen)
    for done, letter in enumerate(line, 1):
        if (record := letters.read_record(session, letter)) is None:
            continue
        if error := attempt(target, applier, {(letter.topic, letter.partition): [record]}):
            letters.set_cause(session, letter, str(error))
            outcome.failed += 1
            outcome.waiting += len(line) - done
            return
        letters.remove_letters(session, [letter.id])
        outcome.applied += 1


@contextmanager
def _applier(target: Target, offsets: Offsets, topic: str, handler: Handler | None) -> Iterator[Applier]:
    descriptions = [stored.applier for stored in offsets.read(topic).values()]
    if not descriptions:
        raise BadInput(f"The group {offsets.group} has no offsets for {topic}. Start its sink first.")
    kind, _, name = descriptions[0].partition(" ")
    types = AggregateTypes(stored_templates(target.session, offsets.group))
    if kind == mirror.DESCRIPTION:
        with ExitStack() as locks:
            # Held throughout, so that no swap puts an old generation's letter into a new table.
            for each in stored_mirrors(target.session):
                if each.topic == topic:
                    locks.enter_context(target.locked(each.table))
            found = {each.topic: each.published for each in stored_mirrors(target.session)}
            applier = mirror.MirrorApplier(target, offsets, _StoredSources(found))
            applier.arrange([topic])
            yield applier
    elif kind == "table":
        yield Projection(target, name, types)
    elif handler is None or handler.name != name:
        # Importing what a table names would let whoever can write there run code here.
        raise BadInput(
            f"The letters of {topic} in the group {offsets.group} are for its handler. "
            f"Give --handler {name}, or choose others with --group."
        )
    else:
        yield HandlerApplier(target, handler, types)
        # The handler's sql_mode must not reach the next topic's letters.
        target.disconnect()
