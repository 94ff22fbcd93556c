from enum import Enum
from uuid import UUID

import pytest

from relay import outbox, testing

GOOD = {"aggregate_type": "order", "aggregate_id": 1, "event_type": "Paid", "payload": {}}


class Kind(str, Enum):  # noqa: UP042 (its str() is not its value)
    ORDER = "order"


@pytest.mark.parametrize(
    ("field", "value", "complaint"),
    [
        ("aggregate_type", "my order", "holds ' '"),
        ("aggregate_type", "order\n", r"holds '\\n'"),
        ("aggregate_type", "x" * 201, "Shorten it to 200"),
        ("aggregate_type", dict, "of type type"),
        ("aggregate_id", None, "is None"),
        ("aggregate_id", "", "is empty"),
        ("aggregate_id", True, "of type bool"),
        ("aggregate_id", (1, 2), "of type tuple"),
        ("aggregate_id", "x" * 256, "Shorten it to 255"),
        ("event_type", "a\ud800", "lone surrogate"),
        ("topic", "..", "no topic named"),
        ("topic", "relay.status", "is reserved"),
        ("topic", "__consumer_offsets", "is reserved"),
        ("topic", "", "is empty"),
        ("event_id", "é", "not printable ASCII"),
        ("event_id", "x" * 37, "Shorten it to 36"),
        ("headers", {"id": "1"}, "relay's own"),
        ("headers", {"type": "1"}, "relay's own"),
        ("headers", {"n": 1}, "'n' is of type int"),
        ("headers", {"": "1"}, "cannot name a header"),
        ("headers", [("a", "b")], "Pass a dict"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_bad_field_is_refused_and_in_a_batch_nothing_is_written(memory, field, value, complaint):
    bad = GOOD | {field: value}

    with pytest.raises(outbox.InvalidEvent, match=complaint):
        outbox.enqueue(memory, **bad)
    with pytest.raises(outbox.InvalidEvent, match=rf"events\[1\]: .*{complaint}"):
        outbox.enqueue_many(memory, [outbox.Event(**GOOD), outbox.Event(**bad)])

    assert testing.events(memory) == []


def test_enums_uuids_and_zero_become_their_text(memory):
    given = UUID(int=7)

    assert outbox.enqueue(memory, Kind.ORDER, given, Kind.ORDER, None, event_id=given) == str(given)
    made = outbox.enqueue(memory, "order", 0, "Paid", None, headers={"kind": Kind.ORDER})

    assert UUID(made).version == 4
    assert testing.events(memory) == [
        testing.StoredEvent(str(given), "order", str(given), "order", None, {}, None),
        testing.StoredEvent(made, "order", "0", "Paid", None, {"kind": "order"}, None),
    ]
