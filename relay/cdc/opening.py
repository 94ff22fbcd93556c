"""Where a term starts, and which generations cannot go on as they were."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from relay.binlog.capture import PositionLost, TableHandler
from relay.binlog.position import current_position, position_at
from relay.binlog.stream import BinlogStream
from relay.cdc.generations.store import (
    REQUESTED,
    REVISION,
    GenerationStore,
    is_live,
    latest_revision,
    needs_rows,
    table_of,
)
from relay.cdc.generations.topic_ends import change_of_topic
from relay.cdc.position import CapturePosition
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.commits import why_commits_are_hidden
from relay.core import advice
from relay.core.errors import Stop
from relay.core.kafka_names import position_topic
from relay.kafka.topics import Admin
from relay.model.generation import Generation, SchemaTopic
from relay.model.schema import TableName
from relay.mysql.database import Database
from relay.mysql.session import Session

log = logging.getLogger(__name__)


def require_both_topics(name: str, position: CapturePosition, registry: SchemaTopic) -> None:
    """Without either, the relay would publish every table again, and nobody has asked for that."""
    if position.requested_all:
        return
    again = f"{advice.command('resnapshot', name=name, all=True)} to snapshot every table again"
    if position.stream is None and (registry.servers or registry.generations):
        raise Stop(
            f"The relay {name} has run before, but its position is gone from {position_topic(name)}. "
            f"Check --brokers. Then run {again}, or give `relay position set` the place, if you know it."
        )
    if latest_revision(registry) < (position.revision or 0):
        raise Stop(f"The relay {name} has lost what it wrote to {registry.topic}. Run {again}.")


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


class _Nothing:
    def wants(self, database: str, table: str) -> bool:
        return False

    def wants_database(self, database: str) -> bool:
        return False

    def handler(self, table_map: bytes) -> TableHandler:
        raise AssertionError("No table is wanted.")


def _probe(database: Database, name: str, position: dict[str, Any]) -> None:
    """Only the stream itself can tell a file from one of the same name after a reset."""
    with BinlogStream(database, position | {"moved": False}, _Nothing(), name) as stream:
        try:
            stream.read(1, 1, 1.0)
            stream.read(1, 1, 0)
        except PositionLost:
            raise
        except Stop:
            return


def refuse_impossible_snapshots(
    session: Session,
    settings: CaptureSettings,
    ledger: GenerationStore,
    stored: CapturePosition,
    start: CapturePosition,
) -> tuple[CapturePosition, CapturePosition]:
    """Takes the requests out of the two positions, where they would only keep the stream from going on."""
    begun = [each for each in ledger.live.values() if needs_rows(each) and REQUESTED in each.notes]
    if settings.snapshots or not (stored.requested or stored.requested_all or begun):
        return stored, start
    if (hidden := why_commits_are_hidden(session)) is None:
        return stored, start
    named = [each for each in ledger.live.values() if each.topic in stored.requested or each in begun]
    tables = None if stored.requested_all else [".".join(table_of(each)) for each in named]
    log.warning(
        "The relay takes no snapshot, since %s has no GTIDs and it cannot see commits in flight. %s "
        "Then ask again: %s.",
        session.place,
        hidden,
        advice.command("resnapshot", table=tables, all=not tables),
    )
    for generation in begun:
        ledger.update(generation, {REQUESTED: None}, snapshot="never")
    if stored.requested_all and start.stream and start.stream != stored.stream:
        # Consumers must still learn that changes are missing.
        start = replace(start, stream=start.stream | {"moved": True})
    return replace(stored, requested=[], requested_all=False), start


def review_generations(
    registry: SchemaTopic,
    ledger: GenerationStore,
    topics: Admin,
    settings: CaptureSettings,
    position: CapturePosition,
) -> None:
    selection = settings.selection
    generations = list(filter(is_live, registry.generations.values()))
    found = topics.describe_all([each.topic for each in generations])
    requested = set(position.requested)
    for generation in generations:
        name = table_of(generation)
        if not selection.captures(name) or selection.topic(name) != generation.topic:
            ledger.end(generation, "deselected")
        elif position.requested_all or generation.topic in requested:
            ledger.begin(name, "an operator asked for a snapshot", requested=True)
        elif cause := change_of_topic(generation, found.get(generation.topic)) or _change_of_options(
            generation, ledger, settings
        ):
            ledger.begin(name, cause)
        elif position.revision is not None and generation.notes[REVISION] > position.revision:
            # Without transactions, a crash can come between the schema topic and the position.
            ledger.begin(name, "the relay ended while it changed the last one")
        elif needs_rows(generation) and not settings.snapshots and REQUESTED not in generation.notes:
            ledger.update(generation, snapshot="never")


def _change_of_options(
    generation: Generation, ledger: GenerationStore, settings: CaptureSettings
) -> str | None:
    if generation.format != settings.format:
        return "--format changed"
    if (schema := ledger.schema(generation)) is None:
        return None
    columns = [*generation.excluded, *(each.name for each in schema.columns)]
    excluded = ledger.exclusions.lineage.guarded(table_of(generation), columns).keys()
    ledger.exclusions.announce(table_of(generation), excluded)
    return None if excluded == set(generation.excluded) else "its excluded columns changed"


def adopt(ledger: GenerationStore, tables: Iterable[TableName], *, requested: bool = False) -> None:
    for name in tables:
        if name not in ledger.live:
            ledger.begin(name, "the table is new to this relay", requested=requested)
