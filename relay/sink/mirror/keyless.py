"""What must hold for the counts in the mirror of a table without a key to be right.

Each function passes a table that has a key, and raises `Parked` otherwise.
"""

from relay.mysql.session import Session, quote
from relay.sink import inspection
from relay.sink.errors import Parked
from relay.sink.mirror.multiset import has_owed_rows
from relay.sink.state import Mirror


def require_countable(session: Session, mirror: Mirror) -> None:
    generation = mirror.generation
    if mirror.schema.key:
        return
    if not generation.countable:
        raise Parked(
            mirror.topic,
            f"{generation} has no key, and an earlier release may have repeated or reordered its records. "
            f"Upgrade the relay {mirror.relay}. If that is done, run {mirror.published.resnapshot}.",
        )
    if mirror.phase == "adopted":
        raise Parked(
            mirror.topic,
            f"{session.place}: {generation} has no key, so the sink has to create its table {mirror.table} "
            f"itself. Run: {inspection.renaming(session, mirror.table)}",
        )


def require_nothing_owed(session: Session, mirror: Mirror, table: str) -> None:
    """For a table that has its whole snapshot."""
    if not mirror.schema.key and has_owed_rows(session, table):
        raise Parked(
            mirror.topic,
            f"{mirror.generation} has no key, and lost a row that its snapshot does not have. "
            f"To have the mirror built again, run {mirror.published.resnapshot}.",
        )


def require_empty(session: Session, mirror: Mirror, table: str | None) -> None:
    """For a table whose topic is about to be read from its start."""
    if table and not mirror.schema.key and session.row(f"SELECT 1 FROM {quote(table)} LIMIT 1"):
        raise Parked(
            mirror.topic,
            f"{session.place}: the offsets of {mirror.topic} are gone, and without a key its rows would be "
            "added again. To have the mirror built again, run: "
            f"DROP TABLE {inspection.qualified(session, table)};",
        )
