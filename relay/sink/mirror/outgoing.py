"""Keeps a mirror's table live while its successor is filled, for as long as its columns allow.

The outgoing table takes the stream's changes, and not the snapshot's rows. It is exact only where it was
exact when the new generation began, so nothing that goes wrong here is worth more than a line in the log.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from confluent_kafka import Message

from relay.core.errors import BadRecord
from relay.model.evolution import identity
from relay.model.generation import Stamp
from relay.model.schema import TableSchema
from relay.model.sink_tables import PREFIX
from relay.mysql.catalog import read_schema
from relay.mysql.errors import Refused
from relay.sink import inspection
from relay.sink.mirror import ddl
from relay.sink.mirror.faithful_types import keeps_values
from relay.sink.mirror.folding import last_of_each_key
from relay.sink.mirror.multiset import Multiset
from relay.sink.mirror.rows import renderer
from relay.sink.state import Mirror, Published
from relay.sink.target import TargetConnection

log = logging.getLogger(__name__)

# The op is among a value's last bytes, after everything that comes from the row.
_SNAPSHOT_OP = b',"op":"r","ts_ms":'
_ENDING_BYTES = 128


class Replaced(NamedTuple):
    """A generation that another has replaced, and by partition how far it had been applied."""

    published: Published
    reached: dict[int, int]


@dataclass
class _Outgoing:
    generation: int
    # As the target has it, less the sink's own columns.
    schema: TableSchema
    # What the relay last said of that generation, if this process has seen it.
    published: Published | None
    # By generation and id, the schemas that its records may have.
    known: dict[tuple[int, str], TableSchema] = field(default_factory=dict)
    # By generation, the schema whose names are taken for the table's. Identities end with their generation.
    bases: dict[int, TableSchema] = field(default_factory=dict)
    # By generation and partition. Its last records may lie above the next one's start, and then come again.
    reached: dict[int, dict[int, int]] = field(default_factory=dict)
    is_frozen: bool = False


class OutgoingTables:
    def __init__(self, target: TargetConnection) -> None:
        self._target = target
        # Both by topic.
        self._live: dict[str, Published] = {}
        self._outgoing: dict[str, _Outgoing] = {}

    def follow(self, mirror: Mirror, replaced: Replaced | None) -> None:
        """Call it whenever a mirror's tables have been brought up to date, with any generation that ended."""
        topic, session = mirror.topic, self._target.session
        outgoing = self._outgoing.pop(topic, None)
        if not mirror.filling:
            self._live[topic] = mirror.published
            return
        if (number := ddl.marked_generation(inspection.comment(session, mirror.table), mirror.table)) is None:
            return
        if outgoing is None or outgoing.generation != number:
            if (found := read_schema(session, self._target.database.name, mirror.table)) is None:
                return
            live = replaced.published if replaced else self._live.get(topic)
            outgoing = _Outgoing(
                number, _without_ours(found), live if live and live.generation.number == number else None
            )
        for published in filter(None, (outgoing.published, mirror.published)):
            generation, schemas = published.generation, published.schemas
            for schema_id, schema in zip(generation.schema_ids, schemas, strict=True):
                outgoing.known[generation.number, schema_id] = schema
                outgoing.bases[generation.number] = schemas[-1 if generation.number == number else 0]
        if replaced:
            outgoing.reached[replaced.published.generation.number] = replaced.reached
        self._outgoing[topic] = outgoing

    def takes_changes(self, topic: str) -> bool:
        return topic in self._outgoing and not self._outgoing[topic].is_frozen

    def apply(self, mirror: Mirror, stamped: Sequence[tuple[Stamp, Sequence[Message]]]) -> None:
        """Takes a topic's records, each partition's in order, in the batch's transaction."""
        outgoing = self._outgoing.get(mirror.topic)
        if outgoing is None or outgoing.is_frozen:
            return None
        changes: list[Message] = []
        for stamp, records in stamped:
            schema = outgoing.known.get((stamp.generation, stamp.schema_id))
            if (
                schema
                and stamp.format == "json"
                and outgoing.generation <= stamp.generation <= mirror.generation.number
            ):
                if obstacle := _obstacle(outgoing, schema, outgoing.bases[stamp.generation], mirror):
                    return _freeze(outgoing, mirror, obstacle)
                if reached := outgoing.reached.get(stamp.generation):
                    first = reached.get(cast(int, records[0].partition()), 0)
                    records = [each for each in records if cast(int, each.offset()) >= first]
                changes += [
                    each for each in records if _SNAPSHOT_OP not in (each.value() or b"")[-_ENDING_BYTES:]
                ]
        if not changes:
            return None
        session = self._target.session
        session.execute("SAVEPOINT relay_outgoing")
        try:
            self._write(outgoing, mirror.table, changes)
        except (BadRecord, Refused):
            session.execute("ROLLBACK TO relay_outgoing")
            _freeze(outgoing, mirror, "it cannot hold one of the new rows")
        return None

    def _write(self, outgoing: _Outgoing, table: str, changes: list[Message]) -> None:
        if outgoing.schema.key:
            for statement in renderer(outgoing.schema).statements(last_of_each_key(changes)):
                statement.apply(self._target, table)
        elif published := outgoing.published:
            Multiset(published.schemas[-1], published.generation.fills, changes).apply(
                self._target, table, "ignore"
            )


def _without_ours(found: TableSchema) -> TableSchema:
    ours = {column.name for column in found.columns if column.invisible and column.name.startswith(PREFIX)}
    return replace(found, key=tuple(part for part in found.key if part.name not in ours)).without(
        frozenset(ours)
    )


def _obstacle(outgoing: _Outgoing, schema: TableSchema, base: TableSchema, mirror: Mirror) -> str | None:
    """Why the table cannot take records of this schema."""
    table, columns = outgoing.schema, {column.name: column for column in schema.columns}
    for column in table.columns:
        if (new := columns.get(column.name)) is None:
            return f"the source no longer has its column {column.name}"
        # It is rendered by its own labels, so another label is refused rather than mistaken.
        if not keeps_values(column, replace(new, labels=column.labels) if new.type == column.type else new):
            return f"its column {column.name} would change the source's values"
    names = [column.name for column in table.columns]
    # Between generations, only their order can show that two columns have swapped names.
    if _identities(schema, names) != _identities(base, names) or list(_identities(base, names)) != names:
        return "its columns have changed names or places"
    if [part.name for part in table.key] != [part.name for part in schema.key]:
        return "the source has another key"
    if not table.key:
        # Its hashes are of exactly those values, and nothing would show a record that is sent again.
        published = outgoing.published
        is_same = published and set(published.schemas[-1].columns) <= set(schema.columns)
        return None if is_same and mirror.generation.numbered else "it has no key"
    for column in table.key_columns:
        is_exact = column.labels or (column.collation or "_bin").endswith("_bin")
        if not (
            is_exact or (mirror.generation.numbered and column.collation == columns[column.name].collation)
        ):
            return "the source compares its key in another way"
    return None


def _identities(schema: TableSchema, names: list[str]) -> dict[str, str]:
    return {column.name: identity(column) for column in schema.columns if column.name in names}


def _freeze(outgoing: _Outgoing, mirror: Mirror, cause: str) -> None:
    outgoing.is_frozen = True
    log.warning(
        "The mirror of %s stays as it is until its new snapshot is complete: %s.", mirror.generation, cause
    )
