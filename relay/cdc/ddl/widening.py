"""Which column types hold every value of another, and give it the same form in a record."""

from dataclasses import replace

from relay.model.charsets import charset
from relay.model.schema import BLOB_TYPES, INTEGER_BYTES, TEXT_TYPES, Column

_TEXT = ("char", "varchar", *TEXT_TYPES)
_BYTES = ("varbinary", *BLOB_TYPES)


def has_same_type(old: Column, new: Column) -> bool:
    return replace(old, name=new.name, nullable=new.nullable, invisible=new.invisible) == new


def holds_every_value(old: Column, new: Column) -> bool:
    """It leaves NULL aside. A value may gain zeros after its point."""
    if old.charset != new.charset:
        return False
    if old.type in INTEGER_BYTES and new.type in INTEGER_BYTES:
        growth = INTEGER_BYTES[new.type] - INTEGER_BYTES[old.type]
        return growth >= 0 if old.unsigned == new.unsigned else old.unsigned and growth > 0
    if any(old.type in family and new.type in family for family in (_TEXT, _BYTES)):
        # CHAR drops trailing spaces, and a length in characters may be too short for a length in bytes.
        if (new.type == "char" and old.type != "char") or (new.type == "varchar" and old.type in TEXT_TYPES):
            return False
        return most_bytes(new) >= most_bytes(old)
    if old.type != new.type or new.unsigned > old.unsigned:
        return False
    if old.labels:
        return new.labels[: len(old.labels)] == old.labels and (old.labels == new.labels or _are_plain(new))
    # BINARY pads its values. MySQL converts a TIMESTAMP by way of local time, which repeats an hour.
    if old.type in ("binary", "timestamp", "vector"):
        return (old.length, old.scale) == (new.length, new.scale)
    if old.type in ("datetime", "time"):
        return new.scale >= old.scale
    return new.scale >= old.scale and new.length - new.scale >= old.length - old.scale


def most_bytes(column: Column) -> int:
    for family in (TEXT_TYPES, BLOB_TYPES):
        if column.type in family:
            return int(256 ** (family.index(column.type) + 1) - 1)
    return column.length * charset(column.charset or "binary").width


def _are_plain(column: Column) -> bool:
    """An empty or a repeated label changes how records show the others."""
    return all(column.labels) and len({label.lower() for label in column.labels}) == len(column.labels)
