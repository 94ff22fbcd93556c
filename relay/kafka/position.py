"""The record in which a relay keeps its position."""

from dataclasses import dataclass
from typing import Any

import orjson

from relay.errors import Retry, Stop
from relay.kafka.names import position_topic
from relay.kafka.reader import offset_range, read_committed
from relay.kafka.source import Position, Run
from relay.kafka.topic_admin import require_compacted
from relay.kafka.topics import COMPACTED_CONFIG, Topics

FORMAT_VERSION = 1
_KEY = b"position"
_FIRST_WINDOW = 16


@dataclass(frozen=True)
class Stored:
    kind: str
    exactly_once: bool
    # The source's settings, for commands that act in the relay's place.
    settings: dict[str, Any]
    position: Position

    def run(self, name: str) -> Run:
        value = orjson.dumps({"version": FORMAT_VERSION, **vars(self)})
        return Run(position_topic(name), [_KEY], [value], partitions=[0])


def ensure_position_topic(topics: Topics, name: str) -> None:
    topic = position_topic(name)
    if (found := topics.describe(topic)) is None:
        topics.ensure_all([topic], partitions=1, config=COMPACTED_CONFIG)
    elif len(found.partitions) > 1 and not offset_range(topics, topic, settled=False):
        # Each relay that joined could take the lead. That is safe, so a topic with a position may stay.
        raise Stop(
            f"{topic} has {len(found.partitions)} partitions, and holds nothing yet. Delete it, then let the "
            "relay create it, or create it with --partitions 1 --config cleanup.policy=compact."
        )
    else:
        require_compacted(topics, topic)


def read_position(topics: Topics, name: str, kind: str | None, *, fenced: bool = False) -> Stored | None:
    """The latest committed position. It is final only once the caller has `fenced` every other writer."""
    topic = position_topic(name)
    if topics.describe(topic) is None:
        if fenced:
            # It was there a moment ago, and a broker's stale answer must not pass for a first start.
            raise Retry(f"{topics.cluster} does not list the topic {topic}.")
        return None
    # A fenced writer's last transaction may still be ending, and must be waited for.
    offsets = offset_range(topics, topic, settled=not fenced)
    window = _FIRST_WINDOW
    while True:
        values = [each.value() for each in read_committed(topics, topic, offsets[-window:])]
        if values:
            return _decode(values[-1], name, kind)
        if window >= len(offsets):
            return None
        window *= 16


def _decode(value: bytes | None, name: str, kind: str | None) -> Stored:
    topic = position_topic(name)
    try:
        fields = orjson.loads(value or b"")
        if (version := fields.pop("version")) != FORMAT_VERSION:
            raise Stop(
                f"The position in {topic} has format {version}, from a later release. Upgrade this relay."
            )
        stored = Stored(**fields)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Stop(
            f"The last record in {topic} is not a relay's position. Keep other producers off that topic, "
            "and copy the last real position to its end."
        ) from None
    if kind not in (None, stored.kind):
        raise Stop(f"The name {name} belongs to a `relay {stored.kind}`. Choose another --name.")
    return stored
