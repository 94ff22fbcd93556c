"""What an operator's command needs to know of the relay that publishes an outbox."""

from relay.core.advice import command
from relay.core.errors import Stop
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.mysql.session import Session
from relay.poller.owner import require_no_reset
from relay.poller.position import OutboxPosition
from relay.poller.source import KIND
from relay.publish.election import members
from relay.publish.position import Stored
from relay.publish.rewrite import stored_position


def published_position(session: Session, cluster: Cluster, name: str) -> tuple[OutboxPosition, Stored]:
    stored = stored_position(cluster, name, KIND)
    if stored is None:
        raise Stop(
            f"{cluster} has no position for {name}. Check --brokers and --name, "
            f"or run {command('outbox', drain=True)} first."
        )
    position = OutboxPosition.decode(stored.position)
    require_no_reset(session, name, position)
    return position, stored


def require_stopped(cluster: Cluster, name: str) -> None:
    cluster.reach()
    if members(Admin(cluster), name):
        raise Stop(
            f"A relay named {name} is running, or was killed in the last few seconds. "
            "Stop it, then run this again."
        )
