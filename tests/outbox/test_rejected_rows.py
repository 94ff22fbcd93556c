import random

import pytest

from tests.support.advice import paste
from tests.support.outbox import INSERT, texts


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_row_that_the_broker_rejects_is_named_and_can_be_set_aside(outbox, delivery):
    outbox.topics.create(outbox.topic, config={"max.message.bytes": "100000"})
    large = random.Random(3).randbytes(200_000)
    outbox.insert("before")
    outbox.insert("large", payload=large)
    outbox.insert("after")

    assert "relay set-aside --id 2" in outbox.stops("--delivery", delivery)
    assert "after" not in outbox.published_keys()

    outbox.relay.ok(*outbox.command("set-aside", "--id", "2", "--reason", "too large"))
    outbox.drain("--delivery", delivery)

    keys = outbox.published_keys()
    assert (keys if delivery == "exactly-once" else list(dict.fromkeys(keys))) == ["before", "after"]
    assert outbox.db.query("SELECT outbox_id, payload, reason FROM outbox_set_aside") == [
        (2, large, "too large")
    ]


def test_batch_that_the_broker_took_in_part_is_published_once(outbox):
    narrow = outbox.topics.create(f"{outbox.topic}.narrow", config={"max.message.bytes": "100000"})
    large = random.Random(6).randbytes(200_000)
    outbox.insert("before")
    outbox.db.execute(INSERT, [f"{outbox.kind}.narrow", "large", large])
    outbox.insert("after")
    message = outbox.stops()
    assert outbox.topics.read(outbox.topic, isolation="read_uncommitted")
    assert outbox.published_keys() == []

    paste(outbox.relay, message, "topics alter")
    outbox.drain()

    assert outbox.published_keys() == ["before", "after"]
    assert [record.value for record in outbox.topics.read(narrow)] == [large]


def test_small_rows_pass_a_topic_whose_limit_is_below_our_requests(outbox):
    outbox.topics.create(outbox.topic, config={"max.message.bytes": "60000"})
    chance = random.Random(4)
    for key in range(100):
        outbox.insert(key, payload=chance.randbytes(5000))

    outbox.drain()

    assert outbox.published_keys() == texts(range(100))


def test_row_cannot_be_addressed_to_a_position_topic(outbox):
    outbox.db.execute(
        "INSERT INTO outbox (aggregate_type, aggregate_id, event_type) VALUES (%s, 'b', 'E')",
        [outbox.position_topic],
    )

    outbox.insert("next")
    options = ("--topic-template", "{aggregate_type}")

    paste(outbox.relay, outbox.stops(*options), "set-aside --id 1")
    outbox.drain(*options)

    assert [record.key for record in outbox.topics.read(outbox.kind)] == [b"next"]


def test_published_row_is_not_set_aside(outbox):
    outbox.insert(1)
    outbox.drain()

    result = outbox.relay.run(*outbox.command("set-aside", "--id", "1"))

    assert (result.code, outbox.ids()) == (2, [1])
    assert "already published" in result.stderr


def test_row_with_large_headers_is_told_from_its_small_twin(outbox):
    outbox.topics.create(outbox.topic, config={"max.message.bytes": "100000"})
    outbox.db.execute_many(
        "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, headers)"
        " VALUES (%s, 'key', 'E', JSON_OBJECT('note', %s))",
        [(outbox.kind, "small"), (outbox.kind, random.Random(5).randbytes(200_000).hex())],
    )

    paste(outbox.relay, outbox.stops(), "set-aside --id 2")
    outbox.drain()

    assert outbox.published_keys() == ["key"]


def test_row_is_not_set_aside_beside_a_live_relay(outbox):
    relay = outbox.start()
    relay.wait_for_log("leading")
    outbox.insert(1)

    result = outbox.relay.run(*outbox.command("set-aside", "--id", "1"))

    assert (result.code, outbox.ids()) == (1, [1])
    assert "is running" in result.stderr
