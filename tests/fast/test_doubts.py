"""The rows that change around a read view are counted exactly, whichever of their changes it sees."""

import json
import random
from collections import Counter

import pytest

from relay.binlog.position import End
from relay.cdc.snapshot.doubts import Doubts, Window


def at(offset):
    return End("server", "binlog.000001", offset)


def record(before, after, offset=0):
    images = {"before": before and {"w": before}, "after": after and {"w": after}}
    return json.dumps(images | {"source": {"file": "binlog.000001", "pos": offset}}).encode()


@pytest.mark.parametrize("seed", range(3))
def test_snapshot_has_the_rows_of_its_start(seed):
    chance = random.Random(seed)
    for _ in range(300):
        start, published = snapshot_under_writes(chance)
        assert published == start


def snapshot_under_writes(chance):
    table = Counter(chance.choices("aAbcd", k=chance.randrange(8)))
    start, doubts, published, offset = table.copy(), Doubts(), Counter(), 0

    def write(most):
        nonlocal offset
        changes = []
        for _ in range(chance.randrange(most + 1)):
            before, after = chance.choice([None, *table.elements()]), chance.choice([None, *"aAbcdef"])
            table.subtract(filter(None, [before]))
            table.update(filter(None, [after]))
            changes.append((before, after, offset))
            offset += 1
        return changes

    while True:
        early, low = write(2), offset
        seen = table.copy()
        in_flight, high = write(4), offset
        # Any of them, since MySQL need not commit in the binlog's order.
        for before, after, _ in in_flight:
            if chance.random() < 0.5 and (before is None or seen[before]):
                seen.subtract(filter(None, [before]))
                seen.update(filter(None, [after]))
        doubts.open(Window(chance.choice([at(low), None]), at(high)))
        doubts.note([record(*each) for each in early + in_flight + write(2)])
        for word in seen.elements():
            published.update(json.loads(each)["after"]["w"] for each in doubts.sift([record(None, word)]))
            doubts.note([record(*each) for each in write(1)])
        published.update({json.loads(row)["w"]: copies for row, copies in doubts.settle()})
        if not doubts:
            return start, published


def test_memory_is_bounded_by_giving_up():
    doubts = Doubts()
    doubts.open(Window(None, at(1)))

    doubts.note(record(None, str(n)) for n in range(50_010))

    assert (doubts.are_too_many, len(doubts)) == (True, 50_000)
