"""Refuses, before anything is published, the masks, filters and functions that would not do their job."""

from collections.abc import Collection

from relay.cdc import inventory
from relay.cdc.exclusions.lineage import folded
from relay.cdc.selection import literal_pattern, names_column
from relay.cdc.settings import CaptureSettings
from relay.core import advice
from relay.core.errors import BadInput
from relay.model.names import fold_name
from relay.model.schema import TableName
from relay.model.sql_text import names_in
from relay.mysql.catalog import columns, read_schema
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
    for table, present in catalog.items():
        is_named = privacy.masks_of(table, present.names) or privacy.of_table(table)
        if is_named and selection.routes(table):
            raise BadInput(
                f"A mask, --filter or --transform names {'.'.join(table)}, but outbox events are published "
                "as they are. Narrow its pattern to the captured tables."
            )
        if not (is_named and selection.captures(table)):
            continue
        check_masks(session, settings, table)
        if table not in known and (schema := read_schema(session, *table)):
            privacy.published(schema, selection.excluded_from(schema))


def check_masks(session: Session, settings: CaptureSettings, table: TableName) -> None:
    """For a captured table, at the start and after DDL. It blocks briefly on the catalog."""
    if settings.privacy.masks:
        _require_unique_keys(settings, table)
        _require_no_computed_copy(session, settings, table)


def _require_unique_keys(settings: CaptureSettings, table: TableName) -> None:
    for name, mask in settings.privacy.masks_of(
        table, settings.of_table(table).get("key-columns", ())
    ).items():
        if mask.kind != "hash":
            raise BadInput(
                f"--key-columns names {'.'.join(table)}.{name}, but --{mask.kind}-column would give "
                "different rows the same key. Use --hash-column, or choose another key."
            )


def _require_no_computed_copy(session: Session, settings: CaptureSettings, table: TableName) -> None:
    selection, described = settings.selection, columns(session, table[0], [table[1]])
    private = folded(settings.privacy.masks_of(table, (each.name for each in described)))
    for column in described:
        sources = folded(names_in(column.expression or column.default_expression))
        if fold_name(column.name) in private or private.isdisjoint(sources):
            continue
        if any(names_column(each, table, column.name) for each in selection.excluded_columns):
            private |= {fold_name(column.name)}
        elif not any(names_column(each, table, column.name) for each in selection.included_columns):
            place = [literal_pattern(*table, column.name)]
            raise BadInput(
                f"{'.'.join(table)}.{column.name} is computed from a masked column. To leave it out, run "
                f"{advice.again(exclude_column=place)}. If it gives nothing away, run "
                f"{advice.again(include_column=place)}."
            )
