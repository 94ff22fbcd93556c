"""What an operator's command needs to know of the relay that publishes an outbox."""

from relay.errors import Stop
from relay.kafka.cluster import Cluster
from relay.kafka.position import Stored
from relay.kafka.rewrite import stored_position
from relay.mysql.session import Session
from relay.outbox.owner import require_same_outbox
from relay.outbox.position import OutboxPosition
from relay.outbox.source import KIND


def published_position(session: Session, cluster: Cluster, name: str) -> tuple[OutboxPosition, Stored]:
    stored = stored_position(cluster, name, KIND)
    if stored is None:
        raise Stop(
            f"{cluster} has no position for {name}. Check --brokers and --name, or run `relay outbox` first."
        )
    position = OutboxPosition.decode(stored.position)
    require_same_outbox(session, name, position)
    return position, stored
