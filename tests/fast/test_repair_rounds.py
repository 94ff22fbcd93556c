"""How the keys of a repair are read, and merged with the stream."""

import json

import pytest

from relay.cdc.snapshot.chunk_task import ReadDenied
from relay.kafka.records import Run
from tests.fast.test_snapshot_rounds import Rig, key
from tests.support.generations import ORDERS

TOPIC = "cdc.shop.orders"


def repairing(keys, rows=(1, 2, 3), chunk_rows=100):
    rig = Rig({ORDERS: list(rows)})
    rig.ids()
    repair = {"topic": TOPIC, "generation": rig.store.live[ORDERS].number, "keys": keys}
    rig.restart(repairs=[repair], chunk_rows=chunk_rows)
    return rig


def records(rig, turns=5):
    found = []
    for _ in range(turns):
        for run in rig.snapshots.advance():
            ops = [json.loads(value)["op"] if value else "tombstone" for value in run.values]
            found += zip(ops, (json.loads(each)["id"] for each in run.keys), strict=True)
        rig.snapshots.finish_round()
        rig.settle()
    return found


def test_absent_key_is_a_delete_unless_the_stream_has_changed_it_meanwhile():
    rig = repairing([[1], [2], [8], [9]])
    assert (records(rig, turns=1), rig.snapshots.outstanding) == ([], 1)

    rig.snapshots.note([Run(TOPIC, [key(2), key(8)], [b"", b""])])

    assert records(rig) == [("d", 9), ("tombstone", 9), ("r", 1)]
    assert (rig.snapshots.outstanding, rig.snapshots.scheduler.repairs.stored()) == (0, [])


def test_keys_are_read_again_after_more_changes_than_are_remembered():
    rig = repairing([[9]])
    records(rig, turns=1)

    others = list(map(key, range(10, 6000)))
    rig.snapshots.note([Run(TOPIC, others, others), Run(TOPIC, [key(9)], [b""])])
    rig.server.rows[ORDERS].append(9)

    assert records(rig) == [("r", 9)]


def test_repair_resumes_with_the_keys_that_are_left():
    rig = repairing([[1], [2], [3]], chunk_rows=2)
    assert records(rig, turns=2) == [("r", 1), ("r", 2)]

    rig.restart(repairs=rig.snapshots.scheduler.repairs.stored())

    assert records(rig) == [("r", 3)]


def test_new_generation_replaces_a_repair():
    rig = repairing([[9]])
    records(rig, turns=1)

    rig.store.begin(ORDERS, "of the ALTER")

    assert (records(rig), rig.snapshots.outstanding) == ([("r", 1), ("r", 2), ("r", 3)], 0)


@pytest.mark.parametrize("keys", [[["one"]], [[1, 2]], [[None]], [], [[1]]])
def test_repair_that_cannot_be_done_is_dropped_and_stops_nothing(keys, caplog):
    rig = repairing(keys)
    rig.server.errors[ORDERS] = ReadDenied("no grant") if keys == [[1]] else None

    assert (records(rig), rig.snapshots.outstanding) == ([], 0)
    assert "shop.orders is not repaired" in caplog.text
