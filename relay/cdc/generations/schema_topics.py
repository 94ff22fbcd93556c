"""Reads schema topics: a relay's own, and those of others that might write the same data topics."""

from collections.abc import Collection
from fnmatch import filter as matching
from typing import NotRequired, TypedDict

from relay.cdc.hidden_writers import hides_schema_topics, require_no_hidden_writer
from relay.core import advice
from relay.core.errors import Retry, Stop
from relay.core.stored import Damaged, validate
from relay.kafka.reader import offset_range, read_committed
from relay.kafka.topics import Admin
from relay.model.generation import SCHEMA_TOPIC_PATTERN, Ending, SchemaTopic, schema_topic


class _Notes(TypedDict):
    """Those of a generation's notes that are more than a flag."""

    revision: int
    added: NotRequired[dict[str, tuple[str, str]]]
    ending: NotRequired[Ending]


def read_registry(topics: Admin, relay_name: str, *, settled: bool = False) -> SchemaTopic:
    """`settled` leaves out an open transaction, which it otherwise waits for."""
    registry = _read(topics, schema_topic(relay_name), settled)
    try:
        for generation in registry.generations.values():
            validate(_Notes, generation.notes)
    except Damaged as damage:
        raise registry.foreign_record(damage) from None
    return registry


def _read(topics: Admin, topic: str, settled: bool) -> SchemaTopic:
    registry = SchemaTopic(topic)
    if topics.describe(topic):
        for message in read_committed(topics, topic, offset_range(topics, topic, settled=settled)):
            registry.apply(message.key(), message.value())
    return registry


def require_sole_writer(topics: Admin, relay_name: str, data_topics: Collection[str]) -> None:
    """A second writer would double each change, or replace one shard's rows with another's."""
    if not data_topics:
        return
    seen, has_blind_spots = set(), hides_schema_topics(topics)
    for other in sorted(set(matching(topics.names(), SCHEMA_TOPIC_PATTERN)) - {schema_topic(relay_name)}):
        try:
            theirs = _read(topics, other, settled=True).generations
        except Stop:
            # A stranger's topic that is damaged or forbidden stops only a relay that shares a data topic.
            has_blind_spots = True
            continue
        except Retry:
            if topics.describe(other):
                raise
            continue
        seen.add(other)
        if shared := [name for name in data_topics if name in theirs and not theirs[name].ended]:
            raise Stop(
                f"{min(shared)} is written by another `relay cdc`, as {other} shows. Give this one another "
                "--topic-prefix, or leave the table out of one of them. If the other is gone for good, "
                f"run {advice.command('topics delete', other)}."
            )
    if has_blind_spots:
        own = read_registry(topics, relay_name, settled=True).generations
        require_no_hidden_writer(topics, relay_name, data_topics, own, seen)
