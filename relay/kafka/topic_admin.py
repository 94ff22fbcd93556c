"""Reads the settings of topics."""

from collections.abc import Collection, Iterator

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigEntry, ConfigResource, ResourceType

from relay.core.checks import Check, fault
from relay.core.errors import Stop
from relay.kafka.admin import Admin
from relay.kafka.cluster import REQUEST_TIMEOUT, Cluster
from relay.kafka.errors import translated

CLEANUP_POLICY = "cleanup.policy"


def connect(cluster: Cluster) -> Admin:
    """Fails quickly, and with the cause, where the cluster cannot be reached."""
    cluster.reach()
    return Admin(cluster)


def visible_config(admin: Admin, name: str) -> dict[str, str]:
    """Every setting in force; none where the user may read or write the topic but not see them."""
    return visible_configs(admin, [name])[name]


def visible_configs(admin: Admin, names: Collection[str]) -> dict[str, dict[str, str]]:
    """The same for many topics, in one request."""
    return {
        name: {key: entry.value for key, entry in entries.items() if entry.value is not None}
        for name, entries in config_entries(admin, names, optional=True).items()
    }


def check_compaction(admin: Admin, names: Collection[str]) -> Iterator[Check]:
    """For topics that exist, and in which a relay keeps its state."""
    for name, config in visible_configs(admin, names).items():
        if (policy := config.get(CLEANUP_POLICY, "compact")) != "compact":
            yield fault(
                "topics",
                f"{name} has {CLEANUP_POLICY}={policy}, so Kafka would delete what the relay keeps there.",
                admin.cluster.command_line("topics alter", name, config=f"{CLEANUP_POLICY}=compact"),
            )


def require_compacted(admin: Admin, name: str) -> None:
    for problem in check_compaction(admin, [name]):
        raise Stop(f"{problem.message} Run `{problem.fix}`.")


def config_entries(
    admin: Admin, names: Collection[str], *, optional: bool = False
) -> dict[str, dict[str, ConfigEntry]]:
    resources = [ConfigResource(ResourceType.TOPIC, name) for name in names]
    answers = admin.client.describe_configs(resources, request_timeout=REQUEST_TIMEOUT) if names else {}
    found: dict[str, dict[str, ConfigEntry]] = {name: {} for name in names}
    for resource, answer in answers.items():
        with translated(admin.place(resource.name)):
            try:
                found[resource.name] = dict(answer.result())
            except KafkaException as exception:
                if not optional or exception.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise
    return found
