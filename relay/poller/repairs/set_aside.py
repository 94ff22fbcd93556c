"""Moves an event that cannot be published out of the relay's way."""

from relay.core.errors import BadInput
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.poller.preflight import open_outbox
from relay.poller.repairs.relay_state import published_position, require_stopped

_COLUMNS = "event_id, aggregate_type, aggregate_id, event_type, payload, headers, topic, created_at"


def set_aside(database: Database, cluster: Cluster, name: str, row_id: int, reason: str) -> None:
    with open_outbox(database) as session:
        # A live relay could publish the row meanwhile, and would then miss it as its cursor.
        require_stopped(cluster, name)
        position, _ = published_position(session, cluster, name)
        if session.row("SELECT 1 FROM outbox WHERE id = %s", [row_id]) is None:
            raise BadInput(
                f"The outbox in {database} has no row {row_id}. Take the id from the relay's error."
            )
        if position.is_published(row_id):
            raise BadInput(f"Outbox row {row_id} is already published. Take the id from the relay's error.")
        session.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        with session.transaction():
            session.execute(
                f"INSERT INTO outbox_set_aside (outbox_id, {_COLUMNS}, reason)"
                f" SELECT id, {_COLUMNS}, %s FROM outbox WHERE id = %s",
                [reason, row_id],
            )
            session.execute("DELETE FROM outbox WHERE id = %s", [row_id])
