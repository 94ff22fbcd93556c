"""The checks of `relay sink`, which both its start and `relay doctor` run."""

from collections.abc import Iterator
from itertools import product

from pymysql.constants import ER

from relay.core.checks import Check, fault, ok
from relay.core.errors import Stop
from relay.kafka.group_admin import committed_offsets
from relay.model.sink_tables import OFFSETS
from relay.mysql.errors import Refused
from relay.mysql.session import Session
from relay.outbox.names import OUTBOX
from relay.sink.errors import ANOTHER_DATABASE
from relay.sink.handlers.aggregate_types import AggregateTypes
from relay.sink.handlers.projection import Projection, refuse_changes
from relay.sink.mirror.applier import refuse_own_source
from relay.sink.runtime.assembly import SinkParts
from relay.sink.runtime.discovery import wanted
from relay.sink.runtime.rivals import require_same_applier
from relay.sink.settings import SinkSettings
from relay.sink.state import read_identity, require_state_tables

# Invisible columns came with it.
OLDEST_MYSQL = (8, 0, 23)
_RECENT_EVENTS = 1000


def check_sink(sink: SinkParts) -> Iterator[Check]:
    """Runs after both servers have answered, and again whenever an outage has interrupted the start."""
    session, applier, captured = sink.target.session, sink.applier, sink.schemas.tables
    for published in captured.values():
        refuse_own_source(session, published, sink.schemas.servers(published.relay))
    _refuse_own_outbox(session, sink.settings, AggregateTypes(sink.templates))
    yield ok("sink", "Nothing shows that its records come from this database.")
    if isinstance(applier, Projection) and captured:
        meant = [topic for topic, each in captured.items() if each.generation.table == applier.table]
        refuse_changes(min(meant or captured), alone=bool(meant))
    if read_identity(session) is not None:
        require_state_tables(session)
        require_same_applier(sink.offsets, sink.settings, applier.description)
        yield from _check_lost_offsets(sink)
    applier.check()


def _check_lost_offsets(sink: SinkParts) -> Iterator[Check]:
    """Only a warning, since a new database under an old group's name looks the same."""
    group = sink.settings.group
    if not sink.offsets.read() and committed_offsets(sink.admin, group):
        message = (
            f"Kafka shows that the group {group} has run before, but {OFFSETS} has none of its offsets. "
            "Every record that Kafka still has is applied again."
        )
        yield fault("sink", message, "If the rows were deleted, restore them with the data.", fatal=False)


def _refuse_own_outbox(session: Session, settings: SinkSettings, types: AggregateTypes) -> None:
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
    for router, address in product(types.routers, addresses):
        if wanted(topic := router.topic(*address), settings):
            raise Stop(f"{session.place} is where {topic} comes from. {ANOTHER_DATABASE}")
