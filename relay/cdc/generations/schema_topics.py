"""Reads schema topics: a relay's own, and those of others that might write the same data topics."""

import fnmatch
from collections.abc import Collection, Iterable

from relay.cdc.generations.state import stored_states
from relay.cdc.hidden_writers import hides_schema_topics, require_no_hidden_writer
from relay.core import advice
from relay.core.errors import Retry, Stop
from relay.core.stored import Damaged
from relay.kafka.admin import Admin
from relay.kafka.reader import offset_range, read_committed
from relay.model.generation import SCHEMA_TOPIC_PATTERN, Generation, SchemaTopic, data_topic, schema_topic


def read_schema_topic(admin: Admin, relay_name: str, *, settled: bool = False) -> SchemaTopic:
    """It waits for an open transaction on the topic to end. With `settled` it stops before that instead."""
    contents = _read(admin, schema_topic(relay_name), settled)
    try:
        stored_states(contents)
    except Damaged as damage:
        raise contents.foreign_record(damage) from None
    return contents


def _read(admin: Admin, topic: str, settled: bool) -> SchemaTopic:
    contents = SchemaTopic(topic)
    if admin.describe(topic):
        for message in read_committed(admin, topic, offset_range(admin, topic, settled=settled)):
            contents.apply(message.key(), message.value())
    return contents


def require_sole_writer(admin: Admin, relay_name: str, data_topics: Collection[str]) -> None:
    """A second writer would double each change, or replace one shard's rows with another's."""
    if not data_topics:
        return
    seen, has_blind_spots = set(), hides_schema_topics(admin)
    for other in sorted(
        set(fnmatch.filter(admin.names(), SCHEMA_TOPIC_PATTERN)) - {schema_topic(relay_name)}
    ):
        try:
            theirs = _read(admin, other, settled=True).generations
        except Stop:
            # That schema topic is damaged or forbidden, so the data topics' own records must tell instead.
            has_blind_spots = True
            continue
        except Retry:
            if admin.describe(other):
                raise
            continue
        seen.add(other)
        if shared := _contested(data_topics, theirs.values()):
            raise Stop(
                f"{min(shared)} is written by another `relay cdc`, as {other} shows. Give this one another "
                "--topic-prefix, or leave the table out of one of them. If the other is gone for good, "
                f"run {advice.command('topics delete', other)}."
            )
    if has_blind_spots:
        own = read_schema_topic(admin, relay_name, settled=True).generations
        whole = [name for name in data_topics if name == data_topic(name)]
        require_no_hidden_writer(admin, relay_name, whole, own, seen)


def _contested(ours: Collection[str], theirs: Iterable[Generation]) -> set[str]:
    """Relays may have different shares of one topic, unless one of them has taken it as its own."""
    taken = {each.topic for each in theirs if not each.ended}
    taken_in_part = set(map(data_topic, taken))
    return {
        data_topic(name)
        for name in ours
        if name in taken or name in taken_in_part or data_topic(name) in taken
    }
