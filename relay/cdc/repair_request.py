"""Asks a relay, through its position, to publish some rows again."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import orjson

from relay.cdc.position import CapturePosition, Repair
from relay.cdc.settings import KIND
from relay.core.errors import BadInput
from relay.kafka.cluster import Cluster
from relay.publish.rewrite import rewrite_position
from relay.publish.source import Position

# The keys are written with every batch until they are done, and a position must fit into one record.
_MOST_BYTES = 500_000


def request_repairs(
    cluster: Cluster, name: str, repairs: Sequence[Repair], snapshots: Collection[str]
) -> set[str]:
    """`snapshots` are topics. It returns them, and those whose keys found no room and get a snapshot too."""
    whole: set[str] = set()

    def change(position: Position | None) -> Position:
        nonlocal whole
        if position is None:
            raise BadInput(
                f"{cluster} has no position of the relay {name}, which fills this mirror. Check --brokers."
            )
        before, whole = CapturePosition.decode(position), set(snapshots)
        asked = whole | {each["topic"] for each in repairs}
        kept = [each for each in before.repairs if each["topic"] not in asked]
        room = _MOST_BYTES - sum(map(_size, kept))
        for repair in sorted(repairs, key=_size):
            if (room := room - _size(repair)) >= 0:
                kept.append(repair)
            else:
                whole.add(repair["topic"])
        return replace(before, repairs=kept, requested=sorted({*before.requested, *whole})).encode()

    rewrite_position(cluster, name, KIND, change)
    return whole


def _size(repair: Repair) -> int:
    return len(orjson.dumps(repair))
