"""What an operator's command needs to know of the relay that publishes an outbox."""

from relay.advice import command
from relay.errors import Stop
from relay.kafka.cluster import Cluster
from relay.kafka.leadership import members
from relay.kafka.position import Stored
from relay.kafka.rewrite import stored_position
from relay.kafka.topics import Topics
from relay.mysql.session import Session
from relay.outbox.owner import require_no_reset
from relay.outbox.position import OutboxPosition
from relay.outbox.source import KIND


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
    if members(Topics(cluster), name):
        raise Stop(
            f"A relay named {name} is running, or was killed in the last few seconds. "
            "Stop it, then run this again."
        )
