"""`relay.testing` fails when it should."""

from decimal import Decimal

import pytest

from relay import outbox, testing

PAYLOAD = {"total": Decimal("9.90"), "paid": True}


@pytest.fixture
def one_event(memory):
    outbox.enqueue(memory, "order", 7, "Paid", PAYLOAD, headers={"a": "1", "b": "2"}, topic="t")
    return memory


def test_match_ignores_key_order_and_other_headers(one_event):
    payload = dict(reversed(PAYLOAD.items()))

    [event] = testing.assert_enqueued(one_event, "Paid", aggregate_id=7, payload=payload, headers={"b": "2"})

    assert event.json() == {"total": "9.90", "paid": True}
    with pytest.raises(AssertionError, match="Expected 0 and found 1"):
        testing.assert_not_enqueued(one_event, aggregate_type="order")


@pytest.mark.parametrize(
    "criteria",
    [
        {"event_type": "Made"},
        {"aggregate_type": "user"},
        {"aggregate_id": 0},
        {"topic": "u"},
        {"headers": {"a": "2"}},
        {"payload": None},
        {"payload": PAYLOAD | {"paid": 1}},
        {"payload": '{"paid":true,"total":"9.90"}'},
        {"times": 2},
    ],
)
def test_mismatch_fails_and_shows_what_is_there(one_event, criteria):
    with pytest.raises(AssertionError, match=r"(?s)holds 1:.*event_type='Paid'"):
        testing.assert_enqueued(one_event, **criteria)


def test_doubled_event_fails_and_cleared_ones_are_gone(one_event):
    outbox.enqueue(one_event, "order", 7, "Paid", b"\xff")
    with pytest.raises(AssertionError, match="found 2"):
        testing.assert_enqueued(one_event, "Paid")
    testing.assert_enqueued(one_event, payload=PAYLOAD)

    testing.clear(one_event)

    testing.assert_not_enqueued(one_event)


def test_assertion_on_an_async_target_cannot_pass_unawaited(make_app):
    app = make_app("asyncmy-session")

    with pytest.raises(outbox.InvalidTarget, match=r"await relay\.testing\.events"):
        testing.assert_not_enqueued(app.target)
    testing.assert_not_enqueued(app.call(testing.events))
