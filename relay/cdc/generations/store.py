"""The one owner of every table's generation. It turns each change into a message for the schema topic."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

from relay.cdc.ddl.columns import Traits
from relay.cdc.ddl.known_table import KnownTable
from relay.cdc.exclusions.guard import Exclusions
from relay.cdc.generations.data_topics import DataTopics
from relay.cdc.generations.state import GenerationState, stored_states
from relay.cdc.settings import CaptureSettings
from relay.kafka.records import Headers, Run
from relay.model.definitions import TableDefinition, ViewDefinition
from relay.model.generation import (
    HEADER,
    Ending,
    Generation,
    Message,
    SchemaTopic,
    Stamp,
    definition_message,
    schema_message,
    server_message,
    view_message,
)
from relay.model.schema import TableName, TableSchema

log = logging.getLogger(__name__)


class GenerationStore:
    """Others read `live`, `due` and `stale`, and change a generation only through a method here.

    A change takes effect in memory at once, at the stream's position. The capture loop calls `save` for each
    batch that `has_changes`, and `seal` between batches. Only those two and `check_topics` block or raise
    on Kafka's account, through `DataTopics`.
    """

    def __init__(
        self,
        schema_topic: SchemaTopic,
        data_topics: DataTopics,
        relay_name: str,
        settings: CaptureSettings,
        exclusions: Exclusions,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.exclusions = exclusions
        self.schema_topic = schema_topic
        self._data_topics = data_topics
        self._relay_name = relay_name
        self._settings = settings
        self._clock = clock
        self.live: dict[TableName, GenerationState] = {}
        # Ordered sets of live tables: those that need rows or a look at their columns, and the stale ones.
        self.due: dict[TableName, None] = {}
        self.stale: dict[TableName, None] = {}
        # Those without traits. Their columns have been seen, so the catalog shows all DDL that came before.
        self.lacking_traits: dict[TableName, None] = {}
        # By topic: each generation as the schema topic has it, and those that have changed since.
        self._saved = {each.topic: each for each in stored_states(schema_topic)}
        self._unsaved: dict[str, GenerationState] = {}
        self._messages: list[Message] = []
        self.revision = max((each.revision for each in self._saved.values()), default=0)
        # Revisions by topic: of the generations that need a seal, and of those that have also committed.
        self._unsealed: dict[str, int] = {}
        self._written: set[str] = set()
        for generation in self._saved.values():
            self._index(generation)
        self._committed = dict(self._unsealed)

    @property
    def has_changes(self) -> bool:
        return bool(self._unsaved or self._messages) or self.exclusions.has_changes

    @property
    def outstanding(self) -> int:
        """How many generations still wait for rows, for their columns or for a seal."""
        return len(self.due) + len(self._unsealed)

    def knows(self, name: TableName) -> bool:
        """Whether a table of this name has, or once had, a generation."""
        return self._latest(self.topic_of(name)) is not None

    def topic_of(self, name: TableName) -> str:
        """The `topic` of the table's generations. It is a share if the topic is merged or another table's."""
        selection = self._settings.selection
        topic = selection.topic(name)
        holder = self._latest(topic)
        if (holder and holder.table_name != name) or selection.routing.merged(selection.own_topic(name)):
            return selection.share_of_topic(name)
        return topic

    def schema(self, generation: Generation) -> TableSchema | None:
        return self.schema_topic.schemas[generation.schema_ids[-1]] if generation.schema_ids else None

    def known_table(self, generation: GenerationState) -> KnownTable | None:
        """The table at the stream's position. None until the generation has a schema."""
        if (schema := self.schema(generation)) is None:
            return None
        table = generation.expected or KnownTable.of(schema, generation.excluded)
        return replace(table, traits=generation.traits)

    def headers(self, generation: Generation) -> Iterable[Headers]:
        stamp = Stamp(generation.format, self._relay_name, generation.number, generation.schema_ids[-1])
        return repeat([(HEADER, stamp.encode())])

    def note_server(self, server_uuid: str) -> None:
        if server_uuid not in self.schema_topic.servers:
            self.schema_topic.servers.add(server_uuid)
            self._messages.append(server_message(server_uuid))

    def define(self, topic: str, definition: TableDefinition) -> None:
        if definition != self.schema_topic.definitions.get(topic):
            self.schema_topic.definitions[topic] = definition
            self._messages.append(definition_message(topic, definition))

    def define_view(self, name: TableName, view: ViewDefinition | None) -> None:
        if view != self.schema_topic.views.get(name):
            _set(self.schema_topic.views, name, view, view is not None)
            self._messages.append(view_message(name, view))

    def note_written(self, topics: Iterable[str]) -> None:
        """Takes the data topics of each batch."""
        self._written.update(topics)

    def begin(
        self, name: TableName, cause: str, *, empty: bool = False, requested: bool = False
    ) -> GenerationState:
        """Replaces the table's generation. `empty` means that all its rows will come through the stream."""
        topic = self.topic_of(name)
        previous = self._latest(topic)
        level = logging.INFO if previous else logging.DEBUG
        log.log(level, "%s.%s: new generation, because %s.", *name, cause)
        return self._put(
            GenerationState.begin(
                topic,
                name,
                previous,
                cause=cause,
                record_format=self._settings.format_of(name),
                snapshot="empty" if empty else "rows" if self._settings.snapshots else "never",
                requested=requested,
                now=self._clock(),
                options=self._settings.of_table(name),
            ).set_numbered(self._settings.numbers_batches)
        )

    def end(self, topic: str, ending: Ending) -> None:
        """It takes the topic, because a generation under an earlier --topic-prefix is not in `live`."""
        generation = self._put((self._unsaved.get(topic) or self._saved[topic]).end(ending))
        if topic not in self._saved and not generation.schema_ids and not self._has_shares(topic):
            # A name that a table only had in the middle of a rename needs no topic.
            del self._unsaved[topic], self._unsealed[topic]

    def recheck_columns(self, name: TableName) -> None:
        self._put(self.live[name].doubt_columns())

    def expect_columns(self, name: TableName, table: KnownTable) -> None:
        """Takes the result of a statement that keeps every value. `observe` publishes it, if it holds."""
        generation = self.live[name]
        table = table.without_added(self.exclusions.lineage.guarded_among(name, table.fills))
        self._put(generation.expect_columns(table, self.schema_topic.schemas[generation.schema_ids[-1]]))

    def note_traits(self, name: TableName, traits: Traits) -> None:
        self._put(self.live[name].note_traits(traits))

    def trust_columns(self, name: TableName) -> None:
        self._put(self.live[name].trust_columns())

    def finish_scan(self, name: TableName) -> None:
        """Call it for the batch that has the snapshot's last rows."""
        self._put(self.live[name].finish_scan())

    def cancel_snapshot(self, name: TableName) -> None:
        self._put(self.live[name].cancel_snapshot())

    def set_numbered(self, name: TableName, numbered: bool) -> None:
        self._put(self.live[name].set_numbered(numbered))

    def mark_stale(self, names: Iterable[TableName], reason: str) -> None:
        for name in names:
            if name in self.live and name not in self.stale:
                self._put(self.live[name].mark_stale(reason))

    def observe(self, name: TableName, schema: TableSchema) -> GenerationState | None:
        """Takes the table's schema at the stream's position, and gives the generation for its rows.

        None where the rows must stay out of Kafka. It raises `Stop` as `Exclusions.observe` does.
        """
        excluded = self.exclusions.observe(name, schema, can_snapshot=self._settings.snapshots)
        if excluded is None:
            if name in self.live:
                self.end(self.live[name].topic, "deselected")
            return None
        privacy = self._settings.privacy
        published = privacy.published(schema, excluded)
        generation = self.live.get(name) or self.begin(name, "the table is new to this relay")
        if (step := self._next_schema(generation, published, excluded)) is None:
            generation, step = self.begin(name, "its columns changed"), (published, {})
        published, fills = step
        if generation.schema_ids[-1:] != (published.id,):
            if published.id not in self.schema_topic.schemas:
                self.schema_topic.schemas[published.id] = published
                self._messages.append(schema_message(published))
            generation = generation.add_schema(published, fills)
        masks = privacy.masks_of(name, (each.name for each in published.columns))
        return self._put(generation.confirm_columns(excluded, masks))

    def _next_schema(
        self, generation: GenerationState, seen: TableSchema, excluded: frozenset[str]
    ) -> tuple[TableSchema, dict[str, Any]] | None:
        """The generation's schema from here on, and its new fills. None if no statement explains `seen`."""
        if expected := generation.expected:
            history = [self.schema_topic.schemas[each] for each in generation.schema_ids]
            return expected.without_added(excluded).successor(seen, history)
        last = self.schema(generation) or seen
        return (last, {}) if last == seen else None

    def save(self) -> tuple[Run, Callable[[], None]]:
        """The messages for all changes, and what to call once they and all earlier records have committed."""
        if unplaced := [topic for topic, each in self._unsaved.items() if not each.starts]:
            self._place(unplaced)
        self.revision += bool(self._unsaved)
        for topic, generation in self._unsaved.items():
            saved = self._saved[topic] = generation.save(self.revision)
            self._index(saved)
            self._messages.append(saved.message())
        unsealed = {topic: self._unsealed[topic] for topic in self._unsaved if topic in self._unsealed}
        keys, values = zip(*self._messages, *self.exclusions.save(), strict=True)
        self._unsaved, self._messages = {}, []
        run = Run(self.schema_topic.topic, keys, values, partitions=repeat(0), is_internal=True)
        return run, partial(self._committed.update, unsealed)

    def seal(self) -> None:
        """Gives their offsets to the snapshots and generations whose last record has committed."""
        ready = [
            self._saved[topic]
            for topic, revision in self._committed.items()
            if self._unsealed.get(topic) == revision and topic not in self._unsaved
        ]
        self._committed.clear()
        extents = self._data_topics.extents(ready) if ready else {}
        for generation in ready:
            extent = extents.get(generation.topic)
            self._put(generation.seal(extent.ends if extent else generation.starts))

    def check_topics(self) -> None:
        self._data_topics.check([each for each in self.live.values() if each.starts])

    def _place(self, topics: list[str]) -> None:
        claimed = [topic for topic in topics if topic not in self._saved or self._saved[topic].ended]
        written: list[Generation] = [self._saved[topic] for topic in topics if topic in self._written]
        extents = self._data_topics.open(topics, claimed, written)
        for topic in topics:
            self._put(self._unsaved[topic].place(*extents[topic]))

    def _latest(self, topic: str) -> GenerationState | None:
        return self._unsaved.get(topic) or self._saved.get(topic)

    def _has_shares(self, topic: str) -> bool:
        """Whether a new generation of another table has had to take a share of it."""
        return any(each.data_topic == topic != each.topic for each in self._unsaved.values())

    def _put(self, generation: GenerationState) -> GenerationState:
        topic = generation.topic
        if generation != self._latest(topic):
            self._unsaved[topic] = generation
            self._index(generation)
        return generation

    def _index(self, generation: GenerationState) -> None:
        name, topic = generation.table_name, generation.topic
        _set(self._unsealed, topic, generation.revision, generation.needs_seal)
        # A generation under an earlier prefix says nothing about the table's present one.
        if topic == self.topic_of(name):
            live = generation.is_live
            _set(self.live, name, generation, live)
            _set(self.due, name, None, live and (generation.needs_rows or generation.needs_columns))
            _set(
                self.lacking_traits, name, None, live and not (generation.needs_columns or generation.traits)
            )
            _set(self.stale, name, None, live and generation.stale is not None)


def _set(index: dict[Any, Any], key: object, value: object, belongs: bool) -> None:
    if belongs:
        index[key] = value
    else:
        index.pop(key, None)
