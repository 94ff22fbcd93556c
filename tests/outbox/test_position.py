import json
import random

import pytest

from relay.core.errors import Stop
from relay.poller.position import OutboxPosition
from relay.poller.repairs.republish import EventRange


@pytest.mark.parametrize("seed", range(30))
def test_position_knows_exactly_what_is_published(seed):
    chance = random.Random(seed)
    waiting, published = set(range(1, 120)), set()
    position = OutboxPosition("token")
    while waiting:
        near = sorted(waiting)[: chance.randint(1, 30)]
        ids = sorted(chance.sample(near, chance.randint(1, len(near))))
        waiting -= set(ids)
        published |= set(ids)

        position = position.after(ids, f"event-{ids[-1]}", "now")
        position = OutboxPosition.decode(json.loads(json.dumps(position.encode())))

        assert {each for each in range(1, 130) if position.is_published(each)} == published
        assert position.event_id == f"event-{max(published)}"
        spans = EventRange(10, 90, None, None).spans(position, 0)
        assert [each for first, last in spans for each in range(first, last + 1)] == sorted(
            each for each in published if 10 <= each <= 90
        )
    assert position.gaps == []


def test_format_1_is_read():
    stored = {"version": 1, "token": "t", "cursor": 9, "event_id": "e", "read_at": "r", "gaps": [[2, 3]]}

    assert OutboxPosition.decode(stored) == OutboxPosition("t", 9, "e", "r", [(2, 3)])


def test_later_format_is_refused():
    with pytest.raises(Stop, match="from a later release"):
        OutboxPosition.decode({"version": 2})
