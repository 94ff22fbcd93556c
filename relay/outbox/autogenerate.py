"""Keeps Alembic's autogenerate, in an application, from dropping the outbox's tables."""

from collections.abc import Mapping

from relay.outbox.names import TABLE_NAMES


def include_name(name: str | None, type_: str, parent_names: Mapping[str, str | None]) -> bool:
    """For `context.configure(include_name=...)`."""
    return not (type_ == "table" and name in TABLE_NAMES)


def include_object(
    object_: object, name: str | None, type_: str, reflected: bool, compare_to: object
) -> bool:
    """For `context.configure(include_object=...)`. It also hides tables that are in the metadata."""
    return include_name(name, type_, {})
