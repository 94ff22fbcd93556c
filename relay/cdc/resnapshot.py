"""Asks a relay, through its position, to snapshot tables again."""

from collections.abc import Sequence
from dataclasses import replace

from relay.cdc.generations.schema_topics import read_schema_topic
from relay.cdc.generations.state import GenerationState, stored_states
from relay.cdc.position import CapturePosition
from relay.cdc.settings import KIND
from relay.core.errors import BadInput
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.model.patterns import matches
from relay.publish.rewrite import rewrite_position, stored_position
from relay.publish.source import Position


def request_snapshots(cluster: Cluster, name: str, patterns: Sequence[str]) -> list[GenerationState]:
    """No patterns stand for all tables. Returns the generations that will be replaced."""
    stored = stored_position(cluster, name, KIND)
    schema_topic = read_schema_topic(Admin(cluster), name, settled=True)
    if stored is None and not schema_topic.servers:
        raise BadInput(f"{cluster} knows no `relay cdc` named {name}. `relay status` lists the names.")
    if stored is None and patterns:
        raise BadInput(
            f"The position of {name} is gone, so every table needs a snapshot. Give --all instead."
        )
    live = [each for each in stored_states(schema_topic) if each.is_live]
    chosen = {each.topic: each for pattern in patterns for each in _matching(live, pattern, name)}

    def change(position: Position | None) -> Position:
        before = CapturePosition.decode(position)
        requested = sorted({*before.requested, *chosen})
        return replace(
            before, requested=requested, requested_all=before.requested_all or not patterns
        ).encode()

    rewrite_position(cluster, name, KIND, change)
    return list(chosen.values()) if patterns else live


def _matching(generations: list[GenerationState], pattern: str, name: str) -> list[GenerationState]:
    found = [
        each
        for each in generations
        if matches(pattern, each.database, each.table) or matches(pattern, each.table)
    ]
    if not found:
        raise BadInput(
            f"The relay {name} captures no table that matches {pattern}. Write it as DATABASE.TABLE."
        )
    return found
