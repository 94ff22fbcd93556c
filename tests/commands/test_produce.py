"""`relay produce`."""

import json
import random
import subprocess

import pytest

from tests.support.commands import RELAY
from tests.support.waiting import TIMEOUT


def test_kafkas_consumer_reads_the_keys_and_headers(relay, kafka, topics, name):
    topics.create(name)
    options = ["--key-separator", ":", "--header", "a=1", "--header", "a=x=y"]

    relay.ok("produce", name, *options, stdin="k:v\nключ:a:b\n:\n")

    shown = ["--formatter-property", "print.key=true", "--formatter-property", "print.headers=true"]
    text = kafka.tool(
        "consumer.ConsoleConsumer", "--topic", name, "--from-beginning", "--max-messages", "3", *shown
    )
    assert text.splitlines() == ["a:1,a:x=y\tk\tv", "a:1,a:x=y\tключ\ta:b", "a:1,a:x=y\t\t"]


def test_lines_arrive_the_same_however_the_file_was_saved(relay, topics, name):
    topics.create(name)
    saved = [b"a\nb\n", b"a\r\nb\r\n", b"\xef\xbb\xbfa\nb", b"\na\r\n\r\nb\n\n"]

    for content in saved:
        relay.ok("produce", name, stdin=content)
    refused = relay.run("produce", name, stdin="a\nb\n".encode("utf-16"))

    assert [each.value for each in topics.read(name)] == [b"a", b"b"] * len(saved)
    assert "Save it as UTF-8" in refused.stderr


def test_lines_of_any_length_arrive_whole_and_in_order_in_a_topic_with_a_small_limit(relay, topics, name):
    generator = random.Random(5)
    lines = [generator.randbytes(generator.choice([1, 9, 200, 20_000])).hex().encode() for _ in range(400)]
    topics.create(name, config={"max.message.bytes": "50000"})

    relay.ok("produce", name, stdin=b"\r\n".join(lines))

    assert [each.value for each in topics.read(name)] == lines


def test_line_of_spaces_is_blank_unless_it_can_be_a_value(relay, topics, name):
    relay.ok("produce", name, "--key-separator", ":", stdin="k:v\n \t\n")
    relay.ok("produce", name, "--json", stdin='  \n{"value": "w"}\n')
    relay.ok("produce", name, stdin="  \n")

    assert [each.value for each in topics.read(name)] == [b"v", b"w", b"  "]


@pytest.mark.parametrize(
    ("options", "text", "cause"),
    [([], "a\rb\r", "CR alone"), (["--json"], '{"value": "v", "timestamp": 1714557600}\n', "in seconds")],
)
def test_input_that_would_be_misread_is_refused(relay, topics, name, options, text, cause):
    assert cause in relay.run("produce", name, *options, stdin=text).last_words(1, 2)
    assert topics.read(name) == []


def test_null_marker_makes_tombstones_and_blank_lines_can_be_kept(relay, topics, name):
    relay.ok("produce", name, "--key-separator", r"\t", "--null-marker", "~", stdin="k\t~\n~\tv\n")
    relay.ok("produce", name, "--keep-blank", stdin="\n")

    assert [(each.key, each.value) for each in topics.read(name)] == [(b"k", None), (None, b"v"), (None, b"")]


@pytest.mark.parametrize(
    ("options", "good", "bad"),
    [
        (["--key-separator", ":"], "k:v", "v"),
        (["--json"], json.dumps({"value": "v"}), '{"id": 1}'),
        (["--base64"], "dg==", "v!"),
    ],
)
def test_bad_line_is_named_and_only_the_lines_before_it_are_written(relay, topics, name, options, good, bad):
    topics.create(name)

    result = relay.run("produce", name, *options, stdin=f"{good}\n{good}\n{bad}\n{good}\n")

    assert (result.code, len(result.stderr.splitlines())) == (2, 1)
    assert "Line 3 " in result.stderr
    assert "The 2 records before it reached the topic" in result.stderr
    assert [each.value for each in topics.read(name)] == [b"v", b"v"]


def test_record_that_kafka_rejects_fails_the_command(relay, topics, name):
    topics.create(name, config={"max.message.bytes": "1000"})

    result = relay.run("produce", name, stdin=random.Random(1).randbytes(5000).hex())

    assert result.code == 1
    assert "Kafka rejects a record of 10,000 bytes" in result.stderr


def test_compacted_topic_asks_for_keys(relay, topics, name):
    result = relay.run("produce", topics.create(name, config={"cleanup.policy": "compact"}), stdin="v")

    assert (result.code, "give each record a key" in result.stderr) == (1, True)


def test_line_is_sent_while_the_input_is_still_open(kafka, topics, name):
    topics.create(name)
    with subprocess.Popen(
        [RELAY, "produce", name, "--brokers", kafka.bootstrap], stdin=subprocess.PIPE
    ) as process:
        process.stdin.write(b"first\nsec")
        process.stdin.flush()
        assert [each.value for each in topics.wait_for(name, 1)] == [b"first"]
        process.communicate(b"ond\n", TIMEOUT)

    assert [each.value for each in topics.read(name)] == [b"first", b"second"]
