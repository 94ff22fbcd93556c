"""The options that say how to reach Kafka."""

from relay.cli.options import Decorator, bundle, option
from relay.kafka.cluster import Cluster


def cluster_options() -> Decorator:
    """Passes the command `cluster`."""

    def build(brokers: str) -> Cluster:
        return Cluster(brokers)

    return bundle(
        "cluster", build, option("--brokers", required=True, metavar="HOSTS", help="host:9092,host:9092")
    )
