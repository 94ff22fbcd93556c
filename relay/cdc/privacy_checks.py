"""Refuses, before anything is published, the masks, filters and functions that would not do their job."""

from collections.abc import Collection

from relay.cdc import inventory
from relay.cdc.settings import CaptureSettings
from relay.core.errors import BadInput
from relay.model.schema import TableName
from relay.mysql.catalog import read_schema
from relay.mysql.session import Session


def check_privacy(session: Session, settings: CaptureSettings, known: Collection[TableName]) -> None:
    """`known` are the tables that have had a generation. The stream may still be before their DDL."""
    privacy, selection = settings.privacy, settings.selection
    if not (privacy.masks or privacy.filters or privacy.functions):
        return
    catalog = inventory.list_columns(session, selection)
    patterns = [("filter", each.tables) for each in privacy.filters]
    patterns += [("transform", each.tables) for each in privacy.functions]
    for option, pattern in patterns:
        # What a typo lets into Kafka cannot be called back.
        if not pattern.endswith("*") and not any(privacy.names(pattern, each) for each in (*catalog, *known)):
            raise BadInput(
                f"--{option} names {pattern}, which matches no table. Correct it, or, for a table that is "
                "still to come, end the pattern with *."
            )
    for table, columns in catalog.items():
        is_named = privacy.masks_of(table, columns.names) or privacy.of_table(table)
        if is_named and selection.routes(table):
            raise BadInput(
                f"A mask, --filter or --transform names {'.'.join(table)}, but outbox events are published "
                "as they are. Narrow its pattern to the captured tables."
            )
        is_new = is_named and selection.captures(table) and table not in known
        if is_new and (schema := read_schema(session, *table)):
            privacy.published(schema, selection.excluded_from(schema))
