"""Finds another writer of a data topic whose schema topic the ACLs hide. Each record names its relay."""

from collections.abc import Collection, Iterator, Mapping

from confluent_kafka import Message
from confluent_kafka.admin import OffsetSpec

from relay.core.errors import BadRecord, Stop
from relay.kafka.admin import Admin
from relay.kafka.errors import DENIED
from relay.kafka.headers import kept_headers
from relay.kafka.offsets import choose_partitions, find_offsets
from relay.kafka.reader import Reader
from relay.model.generation import HEADER, Generation, Stamp, schema_topic

# Of each partition. Enough to get past transaction markers.
_LAST_OFFSETS = 20

# By topic and partition.
_Tails = dict[str, dict[int, range]]


def hides_schema_topics(admin: Admin) -> bool:
    """Kafka denies a question about a forbidden topic whether or not that exists."""
    return not _is_absent(admin, schema_topic("any-other-name"))


def require_no_hidden_writer(
    admin: Admin,
    relay_name: str,
    data_topics: Collection[str],
    own: Mapping[str, Generation],
    seen: set[str],
) -> None:
    """`seen` are the schema topics that could be read, and that claim none of the data topics."""
    harmless = {*seen, schema_topic(relay_name)}
    for topic, record in _read(admin, _tails(admin, data_topics, own)):
        if record is None:
            if topic not in own:
                raise Stop(
                    f"{topic} already holds records, and this client may not read them to see whether "
                    "another `relay cdc` writes it. Allow it Read on that topic, or give "
                    "another --topic-prefix."
                )
        elif (other := _schema_topic_of(record)) and other not in harmless:
            if not _is_absent(admin, other):
                raise Stop(
                    f"{topic} is written by another `relay cdc`, as its last records show. Give this one "
                    "another --topic-prefix, or leave the table out of one of them. If the other has let "
                    f"the topic go or is gone for good, allow this client Read on {other}, to see that."
                )
            harmless.add(other)


def _is_absent(admin: Admin, topic: str) -> bool:
    try:
        return admin.describe(topic) is None
    except Stop:
        return False


def _schema_topic_of(record: Message) -> str | None:
    try:
        return schema_topic(Stamp.decode(dict(kept_headers(record)).get(HEADER)).relay_name)
    except BadRecord:
        return None


def _tails(admin: Admin, names: Collection[str], own: Mapping[str, Generation]) -> _Tails:
    """Without the records from before this relay took a topic."""
    partitions = {name: choose_partitions(each) for name, each in admin.describe_all(names).items()}
    firsts = find_offsets(admin, partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
    ends = find_offsets(admin, partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]
    taken_at = {(name, n): start for name, each in own.items() for n, start in enumerate(each.starts)}
    tails: _Tails = {}
    for (topic, number), end in ends.items():
        start = max(firsts[topic, number], taken_at.get((topic, number), 0), end - _LAST_OFFSETS)
        if start < end:
            tails.setdefault(topic, {})[number] = range(start, end)
    return tails


def _read(admin: Admin, tails: _Tails) -> Iterator[tuple[str, Message | None]]:
    """Each record with its topic, and None where reading is denied. One client serves all topics."""
    if not tails:
        return
    settings = {
        "fetch.wait.max.ms": 10,
        "auto.offset.reset": "earliest",
        # A rival's open transaction shows it just as well.
        "isolation.level": "read_uncommitted",
    }
    with Reader(admin.cluster, settings, tolerates=lambda error: error.code() in DENIED) as reader:
        for topic, offsets in tails.items():
            starts = {number: each.start for number, each in offsets.items()}
            reader.add(topic, starts, {number: each.stop for number, each in offsets.items()})
        for message in reader.records():
            yield message.topic() or "", None if message.error() else message
