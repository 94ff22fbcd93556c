"""Follows the schema topics, to know each data topic's table and generation."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import le

from confluent_kafka import OFFSET_BEGINNING, KafkaError

from relay.core import advice
from relay.core.errors import Retry, Stop
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.kafka.offsets import Partitions
from relay.kafka.reader import LARGEST_BATCH, Reader
from relay.model.definitions import ViewDefinition
from relay.model.generation import (
    SCHEMA_TOPIC_PATTERN,
    Generation,
    SchemaTopic,
    Stamp,
    data_topic,
    relay_of,
    schema_topic,
)
from relay.model.schema import TableName
from relay.sink.errors import Parked
from relay.sink.runtime.discovery import matches
from relay.sink.state import Published

_PROPERTIES = {
    "isolation.level": "read_committed",
    "auto.offset.reset": "earliest",
    "fetch.wait.max.ms": 200,
}
# A little longer than a relay's transaction can stay open.
_TIMEOUT = 45.0
# How long the start waits for the open transaction of a relay that has none of our topics.
_WAIT_FOR_OTHERS = 1.0
_WHOLE_GENERATIONS_KEPT = 8
_TABLES_NAMED = 3


class SchemaFollower:
    """Both of the sink's threads use it. `catch_up` and `explain` may block, and then raise Retry."""

    def __init__(self, cluster: Cluster, is_wanted: Callable[[str], bool]) -> None:
        self._cluster = cluster
        self._is_wanted = is_wanted
        # One relay's missing or forbidden topic must not keep the others from being read.
        self._reader = Reader(cluster, _PROPERTIES, tolerates=lambda _error: True)
        self._lock = threading.RLock()
        self._schema_topics: dict[str, SchemaTopic] = {}
        self._forbidden: set[str] = set()
        # Raised only once a record needs that topic, so that an unrelated relay's damage stops no sink.
        self._faults: dict[str, Stop] = {}
        # Grows whenever a table appears or ends, or has a new generation.
        self.revision = 0
        # By data topic and number, the last few generations that were whole.
        self._whole: dict[str, dict[int, Generation]] = {}
        # By data topic and then by share, the generations of tables that do not have the topic to themselves.
        self._shares: dict[str, dict[str, Generation]] = {}
        # By data topic. A value is replaced, never changed.
        self.tables: dict[str, Published] = {}
        # Those of all relays. The whole dict is replaced, never changed.
        self.views: dict[TableName, ViewDefinition] = {}

    def follow(self, names: Iterable[str]) -> None:
        """Starts to read the schema topics among these."""
        with self._lock:
            for name in names:
                if name not in self._schema_topics and matches(name, [SCHEMA_TOPIC_PATTERN]):
                    self._schema_topics[name] = SchemaTopic(name)
                    self._reader.add(name, {0: OFFSET_BEGINNING})

    def poll(self) -> None:
        with self._lock:
            self._read(0)

    def span_end(self, relay: str) -> int:
        return self._schema_topics[schema_topic(relay)].span_end

    def read_up_to(self, name: str, revision: int) -> int:
        """How far this schema topic has been read. -1 if that has led past the revision."""
        with self._lock:
            return self._reader.caught_up_at[name].get(0, -1) if revision == self.revision else -1

    def catch_up(self, admin: Admin) -> None:
        """Reads all that the relays have committed by now."""
        ends = {name: self._end(admin, name) for name in self._schema_topics}
        deadline = time.monotonic() + _TIMEOUT

        def unread() -> list[str]:
            return [name for name, end in ends.items() if not self._has_read(name, end)]

        while not self._read_until(lambda: not unread(), _WAIT_FOR_OTHERS):
            for name in unread():
                is_ours = any(map(self._is_wanted, map(data_topic, self._schema_topics[name].generations)))
                if (self._has_read(name, 0) and not is_ours) or self._end(admin, name) < 0:
                    del ends[name]
            if time.monotonic() > deadline:
                raise Retry(f"{self._cluster}: reading {', '.join(ends)} timed out.")

    def servers(self, relay: str) -> set[str]:
        with self._lock:
            return set(self._schema_topics[schema_topic(relay)].servers)

    def explain(self, topic: str, stamp: Stamp) -> Published:
        """The topic's table, as of the stamp or later."""
        name = schema_topic(stamp.relay_name)
        if not self._knows(topic, stamp):
            # What a stamp names was committed before its record, so it is below the present end.
            self.follow([name])
            with Admin(self._cluster) as admin:
                end = self._end(admin, name)
            if not self._read_until(lambda: self._knows(topic, stamp) or self._has_read(name, end), _TIMEOUT):
                raise Retry(f"{self._cluster}: reading {name} timed out.")
        if name in self._faults:
            raise self._faults[name]
        self._refuse_merged(topic)
        if not self._knows(topic, stamp):
            raise Parked(
                topic,
                f"{topic} has records that {name} does not describe. If they were copied from another "
                "topic, mirror that one. If the schema topic was deleted, run "
                f"{advice.command('resnapshot', name=stamp.relay_name, all=True)}.",
            )
        return self.tables[topic]

    def last_said_of(self, published: Published) -> Published:
        """The latest that is known of the same generation, after another has replaced it."""
        with self._lock:
            earlier = published.generation
            generation = self._whole.get(earlier.topic, {}).get(earlier.number, earlier)
            schemas = self._schema_topics[schema_topic(published.relay)].schemas
            if generation == earlier:
                return published
            return replace(
                published,
                generation=generation,
                schemas=tuple(map(schemas.__getitem__, generation.schema_ids)),
            )

    def close(self) -> None:
        self._reader.close()

    def _refuse_merged(self, topic: str) -> None:
        if topic not in self._shares:
            return
        with self._lock:
            own = self.tables[topic].generation if topic in self.tables else None
            mixed = [each for each in self._shares[topic].values() if not (own and _precedes(each, own))]
        if mixed:
            tables = sorted(map(str, [*mixed, *filter(None, [own])]))
            listed = ", ".join(tables[:_TABLES_NAMED]) + " and more" * (len(tables) > _TABLES_NAMED)
            raise Parked(
                topic,
                f"{topic} is a merged topic, with the records of {listed}, and a mirror needs a topic "
                "for each table. Leave it out with --exclude-topic, or run a `relay cdc` without --merge and "
                "--route, under another --name and --topic-prefix.",
            )

    def _knows(self, topic: str, stamp: Stamp) -> bool:
        return topic in self.tables and covers(self.tables[topic], stamp)

    def _has_read(self, name: str, end: int) -> bool:
        return name in self._forbidden or self._reader.caught_up_at[name].get(0, -1) >= end

    def _end(self, admin: Admin, name: str) -> int:
        """-1 for a topic that is gone, of which there is nothing to wait for."""
        return Partitions(admin, name, [0]).end()[0] if admin.describe(name) else -1

    def _read_until(self, is_done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        with self._lock:
            while not is_done() and time.monotonic() < deadline:
                self._read(0.05)
            return is_done()

    def _read(self, timeout: float) -> None:
        changed = set()
        while messages := self._reader.read(LARGEST_BATCH, timeout):
            timeout = 0
            for message in messages:
                name, error = str(message.topic()), message.error()
                if error is None:
                    changed.add(name)
                    try:
                        self._schema_topics[name].apply(message.key(), message.value())
                        self._note_whole(self._schema_topics[name], message.key() or b"")
                    except Stop as fault:
                        self._faults[name] = fault
                elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    self._faults[name] = Stop(f"{self._cluster} does not let us read {name}. Add the ACL.")
                    self._forbidden.add(name)
        for name in changed:
            self._publish(self._schema_topics[name])
        if changed:
            views = {name: view for each in self._schema_topics.values() for name, view in each.views.items()}
            self.views = self.views if views == self.views else views

    def _note_whole(self, stored: SchemaTopic, key: bytes) -> None:
        generation = stored.generations.get(key.removeprefix(b"table ").decode(errors="replace"))
        if generation and generation.whole_at and self._is_wanted(generation.topic):
            kept = self._whole.setdefault(generation.topic, {})
            kept[generation.number] = generation
            if len(kept) > _WHOLE_GENERATIONS_KEPT:
                del kept[min(kept)]

    def _publish(self, stored: SchemaTopic) -> None:
        relay = relay_of(stored.topic)
        for topic, generation in stored.generations.items():
            if topic != generation.data_topic:
                self._shares.setdefault(generation.data_topic, {})[topic] = generation
                continue
            if not self._is_wanted(topic) or not stored.schemas.keys() >= set(generation.schema_ids):
                continue
            known = self.tables.get(topic)
            schemas = tuple(stored.schemas[each] for each in generation.schema_ids)
            news = Published(relay, generation, schemas, stored.definitions.get(topic))
            if known is None or (
                news.progress >= known.progress and (news, news.definition) != (known, known.definition)
            ):
                self.revision += known is None or _identity(known) != _identity(news)
                self.tables[topic] = news


def _precedes(share: Generation, own: Generation) -> bool:
    """Whether all the records of the share lie before those of the topic's own generation."""
    return share.ends is not None and (share.topic_id != own.topic_id or all(map(le, share.ends, own.starts)))


def _identity(published: Published) -> tuple[int, bool]:
    return published.generation.number, bool(published.generation.ended)


def covers(published: Published, stamp: Stamp) -> bool:
    """Whether it describes, or supersedes, a record with this stamp."""
    generation = published.generation
    return generation.number > stamp.generation or (
        generation.number == stamp.generation and stamp.schema_id in generation.schema_ids
    )
