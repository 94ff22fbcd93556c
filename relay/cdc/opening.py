"""Where a capture task starts, and which generations cannot go on as they were."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from relay.binlog.items import PositionLost
from relay.binlog.position import current_position, position_at
from relay.binlog.stream import BinlogStream
from relay.cdc.generations.data_topics import change_of_topic
from relay.cdc.generations.state import GenerationState, stored_states
from relay.cdc.generations.store import GenerationStore
from relay.cdc.position import CapturePosition
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.commits import why_commits_are_hidden
from relay.cdc.snapshot.sealed_keys import has_hashed_key
from relay.cdc.unlogged import unlogged_gtids
from relay.core import advice
from relay.core.errors import BadRecord, Stop
from relay.core.kafka_names import position_topic
from relay.kafka.admin import Admin
from relay.model.generation import SchemaTopic
from relay.model.schema import TableName, TableSchema
from relay.mysql.database import Database
from relay.mysql.index_walk import needs_index_walk
from relay.mysql.session import Session
from relay.mysql.sql import key_after

log = logging.getLogger(__name__)


def require_both_topics(name: str, position: CapturePosition, schema_topic: SchemaTopic) -> None:
    """Without its position or its schema topic, the relay would publish every table again, unasked."""
    if position.requested_all:
        return
    again = f"{advice.command('resnapshot', name=name, all=True)} to snapshot every table again"
    if position.stream is None and (schema_topic.servers or schema_topic.generations):
        raise Stop(
            f"The relay {name} has run before, but its position is gone from {position_topic(name)}. "
            f"Check --brokers. Then run {again}, or give `relay position set` the place, if you know it."
        )
    if max((each.revision for each in stored_states(schema_topic)), default=0) < (position.revision or 0):
        raise Stop(f"The relay {name} has lost what it wrote to {schema_topic.topic}. Run {again}.")


def require_usable_cursors(position: CapturePosition, schema_topic: SchemaTopic) -> None:
    """Each snapshot cursor must be a key of its table, which only the schema topic describes."""
    if position.requested_all:
        return
    for topic, cursor in position.cursors.items():
        generation = schema_topic.generations.get(topic)
        if not generation or generation.number != cursor["generation"] or topic in position.requested:
            continue
        schema = schema_topic.schemas[generation.schema_ids[-1]] if generation.schema_ids else None
        if not (schema and (has_hashed_key(generation, schema) or _is_key(schema, cursor["after"]))):
            raise Stop(
                f"The position is damaged: its place in the snapshot of {generation} is not a key of that "
                f"table. Run {advice.command('resnapshot', table=generation)}."
            )


def _is_key(schema: TableSchema, values: list[Any]) -> bool:
    if needs_index_walk(schema, values):
        values = values[:-1]
    if len(values) != len(schema.key) or None in values:
        return False
    try:
        key_after(schema.key_columns, values)
    except BadRecord:
        return False
    return True


def choose_start(
    database: Database, session: Session, name: str, settings: CaptureSettings, position: CapturePosition
) -> CapturePosition:
    if position.stream is None:
        start_at = None if position.requested_all else settings.start_at
        return replace(
            position, stream=position_at(session, start_at) if start_at else current_position(session)
        )
    if position.requested_all:
        try:
            _probe(database, name, position.stream)
        except PositionLost as lost:
            log.warning("%s Going on from the end of its binlog, with new snapshots.", lost.cause)
            return replace(position, stream=current_position(session))
    return position


class _NoTables:
    def wants(self, database: str, table: str) -> bool:
        return False

    def wants_database(self, database: str) -> bool:
        return False


def _probe(database: Database, name: str, position: dict[str, Any]) -> None:
    """Raises `PositionLost`. Only reading the binlog tells a file from its namesake after a reset."""
    with BinlogStream(database, position | {"moved": False}, _NoTables(), name) as stream:
        try:
            list(stream.read(1, 1.0))
            list(stream.read(1, 0))
        except PositionLost:
            raise
        except Stop:
            return


def refuse_impossible_snapshots(
    session: Session,
    settings: CaptureSettings,
    store: GenerationStore,
    stored: CapturePosition,
    start: CapturePosition,
) -> tuple[CapturePosition, CapturePosition]:
    """Drops requests for snapshots that this server cannot give safely. Returns both positions anew."""
    begun = [each for each in store.live.values() if each.needs_rows and each.is_requested]
    if settings.snapshots or not (stored.requested or stored.requested_all or begun):
        return stored, start
    if (hidden := why_commits_are_hidden(session)) is None:
        return stored, start
    named = [each for each in store.live.values() if each.topic in stored.requested or each in begun]
    tables = None if stored.requested_all else [str(each) for each in named]
    log.warning(
        "The relay takes no snapshot, since %s has no GTIDs and it cannot see commits in flight. %s "
        "Then ask again: %s.",
        session.place,
        hidden,
        advice.command("resnapshot", table=tables, all=not tables),
    )
    for generation in begun:
        store.cancel_snapshot(generation.table_name)
    has_gap = start.stream != stored.stream or unlogged_gtids(session, stored)
    if stored.requested_all and start.stream and has_gap:
        # Every table then gets a new generation, from which consumers learn that changes are missing.
        start = replace(start, stream=start.stream | {"moved": True})
    return replace(stored, requested=[], requested_all=False), start


def review_generations(
    schema_topic: SchemaTopic,
    store: GenerationStore,
    admin: Admin,
    settings: CaptureSettings,
    position: CapturePosition,
) -> None:
    selection = settings.selection
    generations = [each for each in stored_states(schema_topic) if each.is_live]
    found = admin.describe_all(list({each.data_topic for each in generations}))
    requested = set(position.requested)
    for generation in generations:
        name = generation.table_name
        if not selection.captures(name) or store.topic_of(name) != generation.topic:
            store.end(generation.topic, "deselected")
        elif position.requested_all or generation.topic in requested:
            store.begin(name, "an operator asked for a snapshot", requested=True)
        elif cause := change_of_topic(generation, found.get(generation.data_topic)) or _change_of_options(
            generation, store, settings
        ):
            store.begin(name, cause)
        elif position.revision is not None and generation.revision > position.revision:
            # Without transactions, a crash can come after the schema topic's write and before the position's.
            store.begin(name, "the relay ended while it changed the last one")
        elif generation.needs_rows and not settings.snapshots and not generation.is_requested:
            store.cancel_snapshot(name)


def _change_of_options(
    generation: GenerationState, store: GenerationStore, settings: CaptureSettings
) -> str | None:
    if changed := generation.changed_options(settings.of_table(generation.table_name)):
        return f"--{changed[0]} changed"
    if generation.format != settings.format_of(generation.table_name):
        return "--format changed"
    if (schema := store.schema(generation)) is None:
        return None
    columns = [*generation.excluded, *(each.name for each in schema.columns)]
    excluded = store.exclusions.among(generation.table_name, columns)
    store.exclusions.announce(generation.table_name, excluded)
    if settings.privacy.masks_of(generation.table_name, set(columns) - excluded) != generation.masks:
        return "its masks changed"
    return None if excluded == set(generation.excluded) else "its excluded columns changed"


def adopt(store: GenerationStore, tables: Iterable[TableName], *, requested: bool = False) -> None:
    for name in tables:
        if name not in store.live:
            store.begin(name, "the table is new to this relay", requested=requested)
