"""Checks at the start that the shapes and routes fit the tables, before any of them gets a generation."""

from collections import defaultdict
from collections.abc import Iterator

from relay.cdc import inventory
from relay.cdc.settings import CaptureSettings
from relay.core.checks import Check, fault
from relay.model.names import fold_name
from relay.model.schema import TableName
from relay.mysql.session import Session

_SUBJECT = "shapes"


def check_shapes(session: Session, settings: CaptureSettings, *, first_run: bool) -> Iterator[Check]:
    if settings.shapes.key_columns:
        yield from _check_key_columns(session, settings, first_run)
    if settings.selection.routing.shared():
        yield from _check_routing(session, settings)


def _check_key_columns(session: Session, settings: CaptureSettings, first_run: bool) -> Iterator[Check]:
    selection = settings.selection
    catalog = inventory.list_columns(session, selection)
    tables = sorted(filter(selection.captures, catalog))
    for each in settings.shapes.key_columns:
        if not any(selection.names(each.tables, name) for name in tables):
            yield fault(_SUBJECT, f"--key-columns {each} matches no captured table yet.", fatal=False)
    for name in tables:
        present = set(map(fold_name, catalog[name].names))
        for column in settings.table_shapes.shape(name).key_columns:
            if fold_name(column) not in present:
                message = f"--key-columns names {column}, but {'.'.join(name)} has no such column."
                # Later on, the changes from before a rename can still be published.
                yield fault(_SUBJECT, message, "Correct the option.", fatal=first_run)


def _check_routing(session: Session, settings: CaptureSettings) -> Iterator[Check]:
    selection = settings.selection
    unmerged: dict[str, list[TableName]] = defaultdict(list)
    tables = inventory.list_tables(session, selection)
    for name in tables:
        topic = selection.topic(name)  # It stops at a name that no topic may have.
        if not selection.routing.merged(selection.own_topic(name)):
            unmerged[topic].append(name)
    for merge in selection.routing.merges:
        if not any(merge.apply(selection.own_topic(name)) for name in tables):
            yield fault(_SUBJECT, f"--merge {merge} matches no table's whole topic yet.", fatal=False)
    for topic, names in unmerged.items():
        if len(names) > 1:
            first, second = (".".join(name) for name in names[:2])
            message = (
                f"{first} and {second} share the topic {topic}, where rows with equal keys look like one."
            )
            yield fault(_SUBJECT, message, "If they have such rows, use --merge.", fatal=False)
