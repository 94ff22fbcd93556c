"""Checks of the cluster that run once, at the start."""

from confluent_kafka import KafkaException
from confluent_kafka.admin import ClusterMetadata, ConfigResource, ResourceType

from relay.core.counts import counted
from relay.core.errors import Stop
from relay.kafka.cluster import REQUEST_TIMEOUT, Cluster

_GROUPS = ("__consumer_offsets", "offsets.topic.replication.factor", "")
_TRANSACTIONS = (
    "__transaction_state",
    "transaction.state.log.replication.factor",
    " and transaction.state.log.min.isr=1",
)


def check_cluster(cluster: Cluster, *, transactions: bool) -> None:
    """Too few brokers for Kafka's own topics would otherwise show only as an endless wait."""
    metadata = cluster.reach()
    needed = [_GROUPS, _TRANSACTIONS] if transactions else [_GROUPS]
    missing = [each for each in needed if each[0] not in metadata.topics]
    if not missing:
        return
    config = broker_config(cluster, metadata)
    count = len(metadata.brokers)
    faults = [
        (f"{setting}={config[setting]}", f"{setting}={count}{also}")
        for _, setting, also in missing
        if setting in config and int(config[setting]) > count
    ]
    if faults:
        found, fixes = (" and ".join(texts) for texts in zip(*faults, strict=True))
        brokers = counted(count, "broker")
        raise Stop(f"{cluster} has {brokers} but {found}. Set {fixes} on the broker, or add brokers.")


def broker_config(cluster: Cluster, metadata: ClusterMetadata) -> dict[str, str]:
    broker = ConfigResource(ResourceType.BROKER, str(next(iter(metadata.brokers))))
    try:
        with cluster.admin() as admin:
            config = admin.describe_configs([broker], request_timeout=REQUEST_TIMEOUT)[broker].result()
    except KafkaException:
        return {}  # A least-privilege user may not look.
    return {name: entry.value for name, entry in config.items()}
