"""Keeps each table's generation, and writes every change of one to the schema topic."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any

from relay.cdc.ddl.fills import fills_between
from relay.cdc.generations.schema_topics import require_sole_writer
from relay.cdc.generations.topic_ends import extents, require_same_topics
from relay.cdc.settings import CaptureSettings
from relay.kafka.records import Headers, Run
from relay.kafka.topics import Admin
from relay.model.generation import (
    HEADER,
    Ending,
    Generation,
    Message,
    SchemaTopic,
    Snapshot,
    Stamp,
    schema_message,
    server_message,
)
from relay.model.schema import TableName, TableSchema

if TYPE_CHECKING:
    from relay.cdc.exclusions.guard import Exclusions

log = logging.getLogger(__name__)

# A generation's notes.
REVISION = "revision"
# An operator asked for the snapshot, so it is taken under --snapshot never too.
REQUESTED = "requested"
# Its columns may have changed, and no row has shown them since.
UNSEEN = "unseen"
# The defaults of the columns that were added since they were last seen.
ADDED = "added"
# Its last snapshot record, or its last record, is written. The offsets are known once that has committed.
SCANNED = "scanned"
ENDING = "ending"

# By then, a relay that took the same topic at the same moment has committed that.
_RIVAL_SECONDS = 5.0


def latest_revision(registry: SchemaTopic) -> int:
    return max((each.notes.get(REVISION, 0) for each in registry.generations.values()), default=0)


def table_of(generation: Generation) -> TableName:
    return generation.database, generation.table


def is_live(generation: Generation) -> bool:
    return not generation.ended and ENDING not in generation.notes


def needs_rows(generation: Generation) -> bool:
    return generation.snapshot == "rows" and generation.whole_at is None and SCANNED not in generation.notes


class GenerationStore:
    def __init__(
        self,
        registry: SchemaTopic,
        topics: Admin,
        relay_name: str,
        settings: CaptureSettings,
        exclusions: "Exclusions",
    ) -> None:
        self.exclusions = exclusions
        self._registry = registry
        self._topics = topics
        self._relay_name = relay_name
        self._settings = settings
        self.revision = latest_revision(registry)
        self.live: dict[TableName, Generation] = {}
        # Of the live tables: those that need rows or a look at their columns, and those that are stale.
        self.due: dict[TableName, None] = {}
        self.stale: dict[TableName, None] = {}
        self._unsaved: dict[str, Generation] = {}
        self._messages: list[Message] = []
        # Revisions by topic: of the generations that wait for offsets, and of those that have committed.
        self._unsealed: dict[str, int] = {}
        self._committed: dict[str, int] = {}
        # The data topics that this term has produced to.
        self.written: set[str] = set()
        # When it last took a topic, until it has looked for other writers since.
        self._took_at: float | None = time.monotonic()
        for generation in registry.generations.values():
            self._index(generation)
        self._committed = dict(self._unsealed)

    @property
    def has_changes(self) -> bool:
        return bool(self._unsaved or self._messages) or self.exclusions.has_changes

    @property
    def outstanding(self) -> int:
        return len(self.due) + len(self._unsealed)

    def schema(self, generation: Generation) -> TableSchema | None:
        return self._registry.schemas[generation.schema_ids[-1]] if generation.schema_ids else None

    def headers(self, generation: Generation) -> Iterable[Headers]:
        stamp = Stamp(generation.format, self._relay_name, generation.number, generation.schema_ids[-1])
        return repeat([(HEADER, stamp.encode())])

    def note_server(self, server_uuid: str) -> None:
        if server_uuid not in self._registry.servers:
            self._registry.servers.add(server_uuid)
            self._messages.append(server_message(server_uuid))

    def begin(
        self, name: TableName, cause: str, *, empty: bool = False, requested: bool = False
    ) -> Generation:
        topic = self._settings.selection.topic(name)
        previous = self._unsaved.get(topic) or self._registry.generations.get(topic)
        requested |= bool(previous and needs_rows(previous) and previous.notes.get(REQUESTED))
        # An operator may have asked because of rows that the binlog lacks, which came after this TRUNCATE.
        empty &= not requested
        snapshot: Snapshot = (
            "empty" if empty else "rows" if requested or self._settings.snapshots else "never"
        )
        # The clock keeps numbers growing where the last one is lost or belongs to another name.
        number = max(time.time_ns() // 1_000_000, previous.number + 1 if previous else 0)
        log.log(
            logging.INFO if previous else logging.DEBUG, "%s.%s: new generation, because %s.", *name, cause
        )
        generation = Generation(topic, *name, number, self._settings.format, snapshot, cause, starts=())
        return self.update(generation, {UNSEEN: True, REQUESTED: requested})

    def end(self, generation: Generation, ending: Ending) -> None:
        self.update(generation, {ENDING: ending})
        if generation.topic not in self._registry.generations and not generation.schema_ids:
            # A name that a table only passed through needs no topic.
            del self._unsaved[generation.topic], self._unsealed[generation.topic]

    def update(
        self, generation: Generation, notes: dict[str, Any] | None = None, /, **changes: Any
    ) -> Generation:
        """A false note is removed."""
        kept = {key: value for key, value in (generation.notes | (notes or {})).items() if value}
        changed = replace(generation, notes=kept, **changes)
        if changed != generation:
            self._unsaved[changed.topic] = changed
            self._index(changed)
        return changed

    def mark_stale(self, names: Iterable[TableName], reason: str) -> None:
        for name in names:
            if name in self.live and name not in self.stale:
                self.update(self.live[name], stale=reason)

    def observe(self, name: TableName, schema: TableSchema) -> Generation | None:
        """The generation for rows of this schema, which the table has at the stream's position.

        None where its rows must stay out of Kafka.
        """
        excluded = self.exclusions.observe(name, schema, can_snapshot=self._settings.snapshots)
        if excluded is None:
            if name in self.live:
                self.end(self.live[name], "deselected")
            return None
        published = schema.without(excluded)
        generation = self.live.get(name) or self.begin(name, "the table is new to this relay")
        known = self.schema(generation)
        if known != published:
            fills = fills_between(known, published, generation.notes.get(ADDED, {})) if known else {}
            if fills is None:
                generation, fills = self.begin(name, "its columns changed"), {}
            if published.id not in self._registry.schemas:
                self._registry.schemas[published.id] = published
                self._messages.append(schema_message(published))
            generation = self.update(
                generation, schema_ids=(*generation.schema_ids, published.id), fills=generation.fills | fills
            )
        return self.update(generation, {UNSEEN: None, ADDED: None}, excluded=tuple(sorted(excluded)))

    def save(self) -> tuple[Run, Callable[[], None]]:
        """The messages for all changes, and what to call once they and all earlier records have committed."""
        if unplaced := [each for each in self._unsaved.values() if not each.starts]:
            self._place(unplaced)
        self.revision += bool(self._unsaved)
        for generation in list(self._unsaved.values()):
            is_whole = generation.snapshot == "empty" and generation.schema_ids
            whole_at = generation.starts if is_whole else generation.whole_at
            saved = self.update(generation, {REVISION: self.revision}, whole_at=whole_at)
            self._registry.generations[saved.topic] = saved
            self._messages.append(saved.message())
        unsealed = {topic: self._unsealed[topic] for topic in self._unsaved if topic in self._unsealed}
        keys, values = zip(*self._messages, *self.exclusions.save(), strict=True)
        self._unsaved, self._messages = {}, []
        run = Run(self._registry.topic, keys, values, partitions=repeat(0), is_internal=True)
        return run, partial(self._committed.update, unsealed)

    def seal(self) -> None:
        """Gives their offsets to the snapshots and generations whose last record has committed."""
        ready = [
            self._registry.generations[topic]
            for topic, revision in self._committed.items()
            if self._unsealed.get(topic) == revision and topic not in self._unsaved
        ]
        self._committed.clear()
        if not ready:
            return
        found = self._topics.describe_all([each.topic for each in ready])
        require_same_topics(list(filter(is_live, ready)), found)
        extent_of = extents(self._topics, found)
        for generation in ready:
            ends = extent_of[generation.topic].ends if generation.topic in found else generation.starts
            if generation.notes.get(SCANNED):
                generation = self.update(generation, {SCANNED: None, REQUESTED: None}, whole_at=ends)
            if ending := generation.notes.get(ENDING):
                self.update(generation, {ENDING: None}, ended=ending, ends=ends)

    def check_topics(self) -> None:
        placed = [each for each in self.live.values() if each.starts]
        require_same_topics(placed, self._topics.describe_all([each.topic for each in placed]))
        if self._took_at is not None and time.monotonic() - self._took_at > _RIVAL_SECONDS:
            require_sole_writer(self._topics, self._relay_name, [each.topic for each in placed])
            self._took_at = None

    def _place(self, generations: list[Generation]) -> None:
        known = self._registry.generations
        if taken := [
            each.topic for each in generations if each.topic not in known or known[each.topic].ended
        ]:
            require_sole_writer(self._topics, self._relay_name, self._topics.describe_all(taken))
            self._took_at = time.monotonic()
        found = self._topics.ensure_all([each.topic for each in generations])
        # The producer may still know a topic as it was in the generation before.
        earlier = [known[name] for name in found if name in self.written]
        require_same_topics(earlier, found)
        extent_of = extents(self._topics, found)
        for generation in generations:
            topic_id, ends = extent_of[generation.topic]
            self.update(generation, topic_id=topic_id, starts=ends)

    def _index(self, generation: Generation) -> None:
        name, topic = table_of(generation), generation.topic
        waits = SCANNED in generation.notes or ENDING in generation.notes
        _set(self._unsealed, topic, generation.notes.get(REVISION), waits)
        # A generation under an earlier prefix says nothing about the table's present one.
        if topic == self._settings.selection.topic(name):
            live = is_live(generation)
            _set(self.live, name, generation, live)
            _set(self.due, name, None, live and (needs_rows(generation) or UNSEEN in generation.notes))
            _set(self.stale, name, None, live and generation.stale is not None)


def _set(index: dict[Any, Any], key: object, value: object, belongs: bool) -> None:
    if belongs:
        index[key] = value
    else:
        index.pop(key, None)
