"""`relay consume`, and round trips through `relay produce`."""

import random
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka import Consumer

from relay.core.errors import Retry
from relay.kafka.cluster import Cluster
from relay.kafka.errors import translated
from relay.kafka.reader import FETCH_SIZE
from relay.kafka.topic_admin import connect
from relay.tools.fetch_size import fitting_fetch
from relay.ui.browse import latest_records
from tests.support.commands import RELAY
from tests.support.transactions import Transactions
from tests.support.waiting import wait_until


def test_it_prints_what_kafkas_producer_wrote(relay, kafka, topics, name):
    parsed = [
        f"--reader-property={each}" for each in ("parse.key=true", "parse.headers=true", "null.marker=~")
    ]
    kafka.tool(
        "ConsoleProducer", "--topic", topics.create(name), *parsed, stdin="a:1,b:2\tk\tv\n~\t~\tw\n~\tk\t~\n"
    )

    result = relay.ok("consume", name, "--from-beginning", "--count", "3", "--keys", "--headers")

    assert result.stdout.splitlines() == ["a=1,b=2\tk\tv", "-\tnull\tw", "-\tk\tnull"]


def test_binary_records_survive_a_round_trip(relay, topics, name):
    generator = random.Random(11)
    awkward = [
        None,
        b"",
        b"\n",
        b"\r\n",
        b"\t",
        b"null",
        b"\xef\xbb\xbf",
        b'{"base64": "AA=="}',
        "é\u2028".encode(),
    ]

    def data():
        return generator.choice([*awkward, generator.randbytes(generator.randrange(300))])

    records = [{"key": data(), "value": data(), "headers": [("h", data() or b"")] * 2} for _ in range(300)]
    topics.write(topics.create(name), [each for each in records if each["key"] or each["value"]])
    originals = topics.read(name)

    def round_trip(suffix, *options):
        printed = relay.ok("consume", name, "--drain", *options).stdout_bytes
        relay.ok("produce", name + suffix, *options, stdin=printed)
        return topics.read(name + suffix)

    assert [
        (each.key, each.value, each.headers, each.timestamp) for each in round_trip("-json", "--json")
    ] == [(each.key, each.value, each.headers, each.timestamp) for each in originals]
    copies = round_trip("-base64", "--base64", "--key-separator", ":")
    assert [(each.key, each.value) for each in copies] == [(each.key, each.value) for each in originals]


def test_it_starts_at_an_offset_or_a_time(relay, topics, name):
    start = int(time.time()) - 100
    topics.write(
        topics.create(name), [{"value": b"%d" % n, "timestamp_ms": (start + n) * 1000} for n in range(5)]
    )
    third = datetime.fromtimestamp(start + 3, UTC).strftime("%Y-%m-%dT%H:%M:%S")

    assert relay.ok("consume", name, "--offset", "1", "--count", "2").stdout == "1\n2\n"
    assert relay.ok("consume", name, "--time", third, "--idle-timeout", "100ms").stdout == "3\n4\n"
    assert (
        relay.ok("consume", name, "--time", third, "--count", "1", "--origin").stdout
        == f"{third}.000Z\t0:3\t3\n"
    )


def test_by_default_it_prints_only_new_records_until_it_is_stopped(relay, topics, name):
    topics.write(topics.create(name), [b"old"])
    consumer = relay.start("consume", name)

    wait_until(lambda: topics.write(name, [b"new"]) or consumer.stdout, interval=0.2)

    result = consumer.stop()
    assert (result.code, set(result.stdout.split())) == (0, {"new"})


def test_drain_that_a_signal_cuts_short_does_not_report_success(relay, kafka, topics, name):
    topics.write(topics.create(name), [b"first"])
    pending = Transactions(kafka, name).begin(b"pending")
    consumer = relay.start("consume", name, "--drain")
    wait_until(lambda: consumer.stdout)

    assert consumer.stop().code == 130
    pending.abort()


def test_records_that_compress_well_are_fetched_in_less_at_a_time(kafka, topics, name):
    cluster = Cluster(kafka.bootstrap)
    topics.write(topics.create(name, 2), [{"value": bytes(500_000), "partition": 0}])
    topics.write(name, [{"value": random.Random(1).randbytes(500_000), "partition": 1}])

    sizes = [fitting_fetch(cluster, name, {each: 0}, {each: 1})["fetch.max.bytes"] for each in (0, 1)]

    assert sizes[0] < 8192
    assert sizes[1] == FETCH_SIZE


def test_aborted_records_are_not_shown(relay, kafka, topics, name):
    writer = Transactions(kafka, topics.create(name))
    writer.begin(b"first").commit()
    writer.begin(b"second").commit()
    writer.begin(b"aborted").abort()

    assert relay.ok("consume", name, "--drain").stdout == "first\nsecond\n"
    assert [each["value"] for each in latest_records(connect(Cluster(kafka.bootstrap)), name, 5)] == [
        "second",
        "first",
    ]


def test_group_goes_on_after_the_last_record_that_was_printed(relay, topics, name):
    topics.write(topics.create(name), [b"%d" % number for number in range(6)])
    member = ["consume", name, "--group", name]

    assert relay.ok(*member, "--from-beginning", "--count", "2").stdout == "0\n1\n"
    failed = relay.spawn("sh", "-c", '"$@" > /dev/full', "sh", RELAY, *member, "--drain").wait()
    assert (failed.code, len(failed.stderr.splitlines())) == (1, 1), failed.stderr
    assert relay.ok(*member, "--drain").stdout == "2\n3\n4\n5\n"
    assert relay.ok(*member, "--drain").stdout == ""
    assert relay.ok(*member, "--drain", "--offset", "5").stdout == "5\n"


@pytest.mark.parametrize(
    "setting", ["partition.assignment.strategy=cooperative-sticky", "group.protocol=consumer"]
)
def test_group_is_joined_whatever_protocol_the_properties_name(relay, topics, name, setting):
    topics.write(topics.create(name), [b"v"])

    assert relay.ok("consume", name, "--group", name, "--drain", "-X", setting).stdout == "v\n"


def test_client_error_inside_a_rebalance_is_translated_too(kafka, topics, name):
    with closing(Cluster(kafka.bootstrap).consumer({"group.id": name})) as consumer:
        consumer.subscribe([topics.create(name)], on_assign=Consumer.incremental_assign)

        with pytest.raises(Retry, match="protocol"), translated("Kafka"):
            wait_until(lambda: consumer.poll(0.1), "the rebalance")


@pytest.mark.slow
def test_members_of_a_group_share_the_partitions(relay, topics, name):
    topics.create(name, 2)
    members = [relay.start("consume", name, "--group", name, "--from-beginning") for _ in range(2)]

    def owners():
        result = relay.run("groups", "describe", name, "--json")
        return {each["member"] for each in result.json()["partitions"]} - {None} if result.code == 0 else ()

    wait_until(lambda: len(owners()) == 2, interval=0.5)
    topics.write(name, [{"value": b"%d" % number, "partition": number} for number in range(2)])
    wait_until(lambda: all(member.stdout for member in members))

    assert sorted(member.stop().stdout for member in members) == ["0\n", "1\n"]


def test_sinks_group_in_the_environment_is_not_joined(relay, topics, name):
    topics.write(topics.create(name), [b"v"])

    relay.ok("consume", name, "--drain", env={"RELAY_GROUP": name})

    assert relay.run("groups", "describe", name).code == 2


def test_reader_that_leaves_the_pipe_ends_it_quietly(relay, topics, name):
    relay.ok("produce", topics.create(name), stdin="line\n" * 50_000)

    result = relay.spawn(
        "sh", "-c", '"$@" | head -1', "sh", RELAY, "consume", name, "--from-beginning"
    ).wait()

    assert result.output == "line\n"


@pytest.mark.slow
def test_it_waits_out_an_outage(relay, own_kafka, make_topics, name):
    server = own_kafka()
    topics = make_topics(server)
    topics.write(topics.create(name), [b"before"])
    command = ["consume", name, "--from-beginning", "--brokers", server.bootstrap]
    consumers = [relay.start(*command), relay.start(*command, "--group", name)]
    wait_until(lambda: all(each.stdout for each in consumers))

    server.kill()
    consumers[0].wait_for_log("Waiting for it")
    server.start()
    topics.write(name, [b"after"])

    wait_until(lambda: all("after" in each.stdout for each in consumers))
    for result in (each.stop() for each in consumers):
        assert (result.code, set(result.stdout.split())) == (0, {"before", "after"})
