"""Checks the position's snapshot cursors against their tables' keys, which only the schema topic knows."""

from typing import Any

from relay.cdc.position import CapturePosition
from relay.core import advice
from relay.core.errors import BadRecord, Stop
from relay.model.generation import SchemaTopic
from relay.model.schema import TableSchema
from relay.mysql.index_walk import needs_index_walk
from relay.mysql.sql import key_after


def require_usable_cursors(position: CapturePosition, schema_topic: SchemaTopic) -> None:
    if position.requested_all:
        return
    for topic, cursor in position.cursors.items():
        generation = schema_topic.generations.get(topic)
        if not generation or generation.number != cursor["generation"] or topic in position.requested:
            continue
        if not generation.schema_ids or not _is_key(
            schema_topic.schemas[generation.schema_ids[-1]], cursor["after"]
        ):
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
