"""Lets an operator's command change a position, also while its relay runs."""

from collections.abc import Callable
from dataclasses import replace

from relay.core.errors import Retry, Stop
from relay.core.kafka_names import client_name
from relay.core.shutdown import Shutdown
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.kafka.writer import Writer
from relay.publish.election import members
from relay.publish.position import Stored, ensure_position_topic, read_position
from relay.publish.source import Position

_ATTEMPTS = 3


def stored_position(cluster: Cluster, name: str, kind: str) -> Stored | None:
    cluster.reach()
    return read_position(Admin(cluster), name, kind)


def rewrite_position(
    cluster: Cluster, name: str, kind: str, change: Callable[[Position | None], Position]
) -> Position:
    """`change` may run more than once. A live leader is fenced, and goes on from the new position."""
    seen = stored_position(cluster, name, kind)
    # Whatever `change` refuses, it refuses before anyone is fenced.
    change(seen.position if seen else None)
    admin = Admin(cluster)
    # Where there is no position there is no leader to fence, and the broker may lack transactions.
    exactly_once = seen is not None and seen.exactly_once
    if not exactly_once and members(admin, name):
        raise Stop(f"A relay named {name} is running and cannot be fenced. Stop it, then run this again.")
    ensure_position_topic(admin, name)

    def attempt() -> Position:
        with Writer(admin, client_name(name) if exactly_once else None, Shutdown()) as writer:
            stored = read_position(admin, name, kind, fenced=True)
            position = change(stored.position if stored else None)
            changed = replace(stored, position=position) if stored else Stored(kind, False, {}, position)
            writer.commit(changed.run(name))
            return position

    for _ in range(_ATTEMPTS - 1):
        try:
            return attempt()
        except Retry:
            continue  # A relay that was just starting to lead has fenced us in turn.
    return attempt()
