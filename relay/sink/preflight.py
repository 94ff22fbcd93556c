"""What a sink checks before it writes."""

import hashlib
import time

from pymysql.constants import ER

from relay.errors import Stop
from relay.kafka.group_admin import group_members
from relay.kafka.topics import Topics
from relay.mysql.errors import Refused
from relay.mysql.session import Session
from relay.outbox.names import OUTBOX
from relay.outbox.routing import Router
from relay.shutdown import Shutdown
from relay.sink.discovery import wanted
from relay.sink.offsets import Offsets
from relay.sink.settings import Settings
from relay.sink.state import Published

# Invisible columns came with it.
OLDEST_MYSQL = (8, 0, 23)
_ANOTHER_DATABASE = "Give --db (RELAY_SINK_DB) another database."
_RECENT_EVENTS = 1000


def refuse_own_source(session: Session, published: Published, servers: set[str]) -> None:
    server, is_same_name = session.rows(
        "SELECT @@server_uuid, IF(@@lower_case_table_names, LOWER(%s) = LOWER(DATABASE()), "
        "CAST(%s AS BINARY) = CAST(DATABASE() AS BINARY))",
        [published.generation.database] * 2,
    )[0]
    if server in servers and is_same_name:
        raise Stop(f"{session.place} is where {published.generation.topic} comes from. {_ANOTHER_DATABASE}")


def refuse_own_outbox(session: Session, settings: Settings) -> None:
    """An event does not say where it is from, so this looks at what the database's own outbox sends."""
    try:
        addresses = session.rows(
            "SELECT DISTINCT CAST(aggregate_type AS BINARY), CAST(COALESCE(topic, '') AS BINARY) "
            f"FROM (SELECT aggregate_type, topic FROM {OUTBOX} ORDER BY id DESC LIMIT {_RECENT_EVENTS}) e"
        )
    except Refused as error:
        if error.code in (ER.NO_SUCH_TABLE, ER.BAD_FIELD_ERROR, ER.TABLEACCESS_DENIED_ERROR):
            return
        raise
    for address in addresses:
        if wanted(topic := Router().topic(*address), settings):
            raise Stop(f"{session.place} is where {topic} comes from. {_ANOTHER_DATABASE}")


def require_same_applier(offsets: Offsets, settings: Settings, applier: str) -> None:
    """Another handler under the default group would silently start where this one ended."""
    if not settings.group_is_default:
        return
    for (topic, _), stored in offsets.read().items():
        if stored.applier != applier and wanted(topic, settings):
            raise Stop(
                f"The group {settings.group} has applied {topic} as `{stored.applier}`, not `{applier}`. "
                f"Give this sink its own --group, or go on from there with --group {settings.group}."
            )


def member_id(identity: str, applier: str) -> str:
    """Members can see each other's client ids, which makes that the place for what they must share."""
    return "relay-sink-" + hashlib.sha256(f"{identity} {applier}".encode()).hexdigest()[:16]


def require_like_members(topics: Topics, settings: Settings, client_id: str, shutdown: Shutdown) -> None:
    """A member with another database or handler would keep its share of the records from ours."""
    group = settings.group
    # A member that has crashed is listed until its session ends.
    deadline = time.monotonic() + settings.session_timeout + 2
    while not shutdown.requested:
        others = [each for each in group_members(topics, group) if each.client_id != client_id]
        if not others:
            return
        if time.monotonic() > deadline:
            raise Stop(
                f"The group {group} has a member on {others[0].host.lstrip('/')} with another database, "
                "table or handler. Stop it first, or give this sink its own --group."
            )
        shutdown.sleep(0.25)
