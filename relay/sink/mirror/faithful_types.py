"""Whether a table of the user's own stores the source's values as they are."""

from relay.model.names import fold_name
from relay.model.schema import BLOB_TYPES, INTEGER_BYTES, TEXT_TYPES, Column
from relay.mysql.catalog import may_hide_characters, read_schema
from relay.mysql.session import Session
from relay.sink.errors import Parked
from relay.sink.inspection import printable
from relay.sink.mirror.ddl import modify_columns
from relay.sink.state import Mirror

# Types that either keep a value of the others, or refuse it. Elsewhere MySQL rounds or pads without an error.
_FAMILIES = (
    (set(INTEGER_BYTES), set(INTEGER_BYTES)),
    ({"char", "varchar", *TEXT_TYPES}, {"varchar", *TEXT_TYPES}),
    ({"binary", "varbinary", *BLOB_TYPES}, {"varbinary", *BLOB_TYPES}),
)


def require_faithful_types(session: Session, database: str, mirror: Mirror) -> None:
    found = read_schema(session, database, mirror.table)
    theirs = {fold_name(column.name): column for column in found.columns} if found else {}
    schema = mirror.schema
    if lossy := [
        each for each in schema.columns if not keeps_values(theirs.get(fold_name(each.name), each), each)
    ]:
        statement = modify_columns(mirror.table, mirror, lossy)
        raise Parked(
            mirror.topic,
            f"{session.place}: the types in {mirror.table} would change the values of "
            f"{', '.join(each.name for each in lossy)}. "
            f"Run: {printable(session, mirror.table, statement)}",
        )


def keeps_values(target: Column, source: Column) -> bool:
    if any(source.type in sources and target.type in targets for sources, targets in _FAMILIES):
        return True
    return (
        target.type == source.type
        and target.scale >= source.scale
        # Labels are written by number.
        and (target.labels[: len(source.labels)] == source.labels or may_hide_characters(target))
        and (target.type != "binary" or target.length == source.length)
    )
