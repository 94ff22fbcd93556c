"""What arrives is what the source held."""

import random

import pytest
from confluent_kafka import Producer

from tests.replay.records import AN_HOUR_AGO, contents, numbered, numbers
from tests.support.transactions import Transactions
from tests.support.waiting import wait_until


def test_null_keys_tombstones_repeated_headers_and_timestamps_are_kept(relay, across, topics, far, name):
    topics.create(name, config={"retention.ms": "-1"})
    repeated = [("a", b"1"), ("a", b"2"), ("é", b"\xff\x00"), ("empty", b"")]
    topics.write(
        name,
        [
            {"key": None, "value": b"no key", "timestamp_ms": 1},
            {"key": b"tombstone", "value": None, "timestamp_ms": 1_000_000},
            {"key": b"", "value": b"", "timestamp_ms": AN_HOUR_AGO},
            {"key": b"\x00\xff", "value": bytes(range(256)), "headers": repeated},
        ],
    )

    result = relay.ok(*across)

    assert contents(far.read(name)) == contents(topics.read(name))
    assert "Copied 4 records" in result.stdout
    assert "records/s" in result.stdout
    assert "target-secret" not in result.output


@pytest.mark.slow
def test_header_without_a_value_is_kept(relay, across, kafka, second_kafka, topics, name):
    topics.create(name)
    producer = Producer({"bootstrap.servers": kafka.bootstrap})
    producer.produce(name, b"v", headers=[("null", None), ("empty", b"")])
    assert producer.flush(60) == 0

    relay.ok(*across)

    options = ["--from-beginning", "--max-messages", "1", "--formatter-property", "print.headers=true"]
    assert second_kafka.tool("consumer.ConsoleConsumer", "--topic", name, *options) == "null:null,empty:\tv\n"


def test_key_lands_where_a_java_client_puts_it_and_keeps_its_order(
    relay, across, second_kafka, topics, far, name
):
    choose = random.Random(7).choice
    keys = ["", "ключ", *(f"key-{number}" for number in range(40))]
    sent = [(choose(keys), number) for number in range(1000)]
    topics.write(topics.create(name, 3), [{"key": key.encode(), "value": b"%d" % n} for key, n in sent])
    far.create(name, 7)
    far.create(f"{name}-java", 7)
    lines = "".join(f"{key}\t0\n" for key in keys)
    second_kafka.tool(
        "ConsoleProducer", "--topic", f"{name}-java", "--reader-property", "parse.key=true", stdin=lines
    )

    relay.ok(*across)

    copied = far.read(name)
    assert {(each.key, each.partition) for each in copied} == {
        (each.key, each.partition) for each in far.read(f"{name}-java")
    }
    by_key = sorted(((each.key.decode(), int(each.value)) for each in copied), key=lambda pair: pair[0])
    assert by_key == sorted(sent)


def test_new_target_is_shaped_like_the_source_and_unkeyed_records_keep_their_order(
    relay, across, second_kafka, topics, far, name
):
    topics.create(name, 3, {"retention.ms": "-1", "retention.bytes": "900000000"})
    topics.write(name, [{"value": b"%d" % number, "partition": number % 3} for number in range(300)])

    relay.ok(*across)

    assert [(each.partition, each.value) for each in far.read(name)] == [
        (each.partition, each.value) for each in topics.read(name)
    ]
    described = relay.ok("topics", "describe", name, "--json", "--brokers", second_kafka.bootstrap).json()
    assert described["config"]["retention.ms"] == "-1"
    assert described["config"]["retention.bytes"] == "900000000"


def test_partitions_can_be_kept_whatever_the_key(relay, across, topics, far, name):
    topics.write(
        topics.create(name, 3), [{"key": b"k", "value": b"%d" % n, "partition": n} for n in range(3)]
    )

    relay.ok(*across, "--keep-partitions")

    assert [(each.partition, each.value) for each in far.read(name)] == [(0, b"0"), (1, b"1"), (2, b"2")]


def test_topic_that_ends_in_a_marker_or_an_aborted_transaction_ends_by_itself(
    relay, across, kafka, topics, far, name
):
    writer = Transactions(kafka, topics.create(name))
    writer.begin(b"1", b"2").commit()
    writer.begin(b"-1").abort()
    writer.begin(b"3").commit()
    relay.ok(*across)
    assert numbers(far.read(name)) == [1, 2, 3]

    writer.begin(b"-2", b"-3").abort()
    relay.ok(*across, "--restart")
    assert numbers(far.read(name)) == [1, 2, 3, 1, 2, 3]


def test_records_behind_an_open_transaction_are_waited_for(relay, across, kafka, topics, far, name):
    pending = Transactions(kafka, topics.create(name)).begin(b"-1")
    topics.write(name, [b"1"])

    replay = relay.start(*across)
    replay.wait_for_log("leading")
    pending.abort()

    assert replay.wait().code == 0
    assert numbers(far.read(name)) == [1]


def test_range_that_ends_in_a_compacted_hole_ends_by_itself(relay, kafka, second_kafka, topics, far, name):
    config = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    far.create(name, config=config)
    far.write(name, [{"key": b"kept", "value": b"0"}, *numbered(range(1, 10), key=b"replaced")])
    # Only closed segments are compacted.
    far.write(name, numbered([10], key=b"last"))
    wait_until(lambda: numbers(far.read(name)) == [0, 9, 10], "compaction", interval=0.2)
    clusters = ["--brokers", second_kafka.bootstrap, "--target-brokers", kafka.bootstrap]

    relay.ok("replay", *clusters, "--from", name, "--to", name, "--end-offset", "5")

    assert numbers(topics.read(name)) == [0]


def test_topic_copied_onto_itself_gets_what_existed_at_the_start(relay, kafka, topics, name):
    topics.write(topics.create(name), numbered(range(500)))
    other_spelling = kafka.bootstrap.replace("127.0.0.1", "localhost")
    clusters = ["--brokers", kafka.bootstrap, "--target-brokers", other_spelling]

    relay.ok("replay", *clusters, "--from", name, "--to", name, "--follow")

    assert numbers(topics.read(name)) == [*range(500), *range(500)]


def test_record_larger_than_a_fetch_arrives(relay, across, topics, far, name):
    value = random.Random(1).randbytes(3 << 20)
    topics.write(
        topics.create(name, config={"max.message.bytes": str(4 << 20)}), [b"before", value, b"after"]
    )

    relay.ok(*across)

    assert [each.value for each in far.read(name)] == [b"before", value, b"after"]
