"""The row in which a database records who publishes its outbox."""

from typing import NamedTuple

from relay.core.advice import again, command
from relay.core.errors import Stop
from relay.mysql.session import Session
from relay.poller.position import OutboxPosition


class Owner(NamedTuple):
    name: str
    token: str
    # Set once the name has a position. Until then any name may still take the outbox.
    has_published: bool


def read_owner(session: Session, name: str) -> Owner:
    """Gives the outbox its identity, if it has none yet."""
    while (row := session.row("SELECT name, token, has_published FROM outbox_owner")) is None:
        session.execute("INSERT IGNORE INTO outbox_owner (id, name, token) VALUES (1, %s, UUID())", [name])
    return Owner(*row)


def require_owner(session: Session, name: str) -> Owner:
    owner = read_owner(session, name)
    if owner.has_published and owner.name != name:
        # Each would prune rows that the other has not published.
        raise Stop(
            f"The outbox in {session.place} is published under the name {owner.name}, not {name}. "
            f"Use --name {owner.name}, as in {again(name=owner.name)}. "
            f"Or stop that relay, and move the outbox to the new name with {command('resume', name=name)}."
        )
    return owner


def claim(session: Session, name: str) -> None:
    session.execute("UPDATE outbox_owner SET name = %s, has_published = 1 WHERE NOT has_published", [name])
    require_owner(session, name)


def require_same_outbox(session: Session, name: str, position: OutboxPosition) -> None:
    owner = require_owner(session, name)
    if position.token == owner.token:
        return
    # An outbox that has been published under this name would refuse another.
    example = "" if owner.has_published else f", as in {again(name=f'{name}-{owner.token[:8]}')}"
    raise Stop(
        f"The position of {name} belongs to another outbox than the one in {session.place}. Give each "
        f"database its own --name{example}. "
        f"If this outbox replaces the other, run {resume_with_all(session)}."
    )


def resume_with_all(session: Session) -> str:
    """The one place to go on from that cannot leave an event out."""
    return command("resume", from_id=session.value("SELECT IFNULL(MIN(id), 1) FROM outbox"), since=None)


def choose_a_start(session: Session) -> str:
    return (
        "To publish all retained events, also those that were published before, run "
        f"{resume_with_all(session)}. If you know how far the relay had come, "
        "give a later --from-id, or --since."
    )


def require_no_reset(session: Session, name: str, stale: OutboxPosition) -> None:
    """For a position that a live leader may have moved on from."""
    require_same_outbox(session, name, stale)
    # The cursor's row may be pruned by now, but only once a later row is the cursor.
    row = session.row("SELECT id, event_id FROM outbox WHERE id >= %s ORDER BY id LIMIT 1", [stale.cursor])
    if stale.cursor and (row is None or (row[0] == stale.cursor and row[1] != stale.event_id)):
        raise reset_error(session, stale)


def require_cursor_row(session: Session, position: OutboxPosition) -> None:
    found = session.value("SELECT event_id FROM outbox WHERE id = %s", [position.cursor])
    if found != position.event_id:
        raise reset_error(session, position)


def reset_error(session: Session, position: OutboxPosition) -> Stop:
    return Stop(
        f"The last published row, id {position.cursor}, is missing or different in {session.place}, so the "
        "outbox was truncated or restored, or this is a copy or a replica that lagged. If it is the right "
        f"database, run {command('resume')} to go on with what is not published yet."
    )
