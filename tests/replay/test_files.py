"""Replays from a properties file."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from relay.core.errors import BadInput
from relay.tools.replay.file import ReplayFile, read_replay_file
from relay.tools.replay.job import RecordRange
from tests.replay.records import numbered, numbers

REQUIRED = """\
kafka.source.bootstrap.servers=a:9092,b:9092
kafka.target.bootstrap.servers=c:9092
kafka.source.topic=in
kafka.target.topic=out
"""
PLAIN = ReplayFile("a:9092,b:9092", "c:9092", "in", "out", RecordRange(group="replay-consumer-group"), 10, 0)
FULL_TEXT = REQUIRED + "kafka.partition=2\nkafka.offset=100   # start here\nkafka.max.messages=7\t#few\n"
FULL = replace(PLAIN, selection=RecordRange(partition=2, start_offset=100, count=7))


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "job.properties"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_replay_file(str(path))

    return read


def test_defaults_are_those_of_the_java_tool(read):
    assert read(REQUIRED) == PLAIN


def test_example_file_reads_as_its_comments_say():
    file = read_replay_file(str(Path(__file__).parents[2] / "examples" / "replay.properties"))

    assert file.selection.start_time == datetime(2024, 5, 1, 10, tzinfo=UTC)
    assert (file.selection.count, file.interval, file.idle_timeout) == (5000, 0.01, 10)


@pytest.mark.parametrize(
    "content",
    [
        FULL_TEXT,
        FULL_TEXT.replace("\n", "\r\n"),
        FULL_TEXT.replace("\n", "\r"),
        "\ufeff" + FULL_TEXT.rstrip(),
        FULL_TEXT.replace("=", " = ").replace("\n", "  \n\n  "),
        FULL_TEXT.replace("=", ": "),
        FULL_TEXT.replace("a:9092,", "a\\:9092, \\\n    "),
        "! 설정\n# kafka.offset=5\n" + FULL_TEXT + "kafka.partition=2\n",
        FULL_TEXT + "kafka.timestamp=2024-01-01T00:00:00Z\n",
    ],
    ids=["clean", "crlf", "cr", "bom", "spaces", "colons", "continued", "comments", "offset-wins"],
)
def test_file_reads_the_same_however_it_was_saved(read, content):
    assert read(content) == FULL


def test_hash_inside_a_value_is_no_comment(read):
    assert read(REQUIRED + "kafka.group.id=team#1 # ours").selection.group == "team#1"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("kafka.ofset=1", r"line 7: the key 'kafka.ofset' is unknown. Did you mean kafka.offset\?"),
        ("kafka.max.messages=1,000", "line 7: kafka.max.messages: '1,000' is not a whole number"),
        ("kafka.partition=-1", "line 7: kafka.partition: '-1'"),
        ("kafka.consumer.timeout=10s", "line 7: kafka.consumer.timeout: '10s'"),
        ("kafka.timestamp=01/02/2024", "line 7: kafka.timestamp: '01/02/2024' is not an ISO 8601 time"),
        ("kafka.timestamp=1714557600000", "line 7: kafka.timestamp: '1714557600000' is not an ISO 8601 time"),
        ("kafka.timestamp=0001-01-01T00:00:00+10:00", "line 7: kafka.timestamp"),
        ("kafka.max.messages=   # none", "line 7: kafka.max.messages has no value"),
        ("kafka.offset=5", "line 7: kafka.offset needs kafka.partition"),
        ("kafka.source.topic=other", "line 7: kafka.source.topic has another value on line 3"),
        ("kafka.group.id=C:\\users", r"line 7: a \\u escape is broken"),
    ],
)
def test_fault_is_named_with_its_line(read, line, complaint):
    with pytest.raises(BadInput, match=complaint):
        read(f"{REQUIRED}\r\n# comment\r\n{line}\r\n")


def test_missing_keys_are_named(read):
    with pytest.raises(BadInput, match=r"gives no kafka\.target\.topic"):
        read(REQUIRED.replace("kafka.target.topic=out", ""))


@pytest.fixture
def write_file(tmp_path, kafka, second_kafka, target_login, name):
    def write(*lines):
        path = tmp_path / "job.properties"
        path.write_text(
            f"kafka.source.bootstrap.servers={kafka.bootstrap}\nkafka.source.topic={name}\n"
            f"kafka.target.bootstrap.servers={second_kafka.address('LOGIN')}\nkafka.target.topic={name}\n"
            "kafka.consumer.timeout=1\n" + "\n".join(lines)
        )
        return path

    return write


def test_file_without_a_partition_goes_on_from_its_group(relay, write_file, kafka, topics, far, name):
    topics.write(topics.create(name), numbered(range(5)))
    relay.ok(
        "consume", name, "--group", name, "--from-beginning", "--count", "2", "--brokers", kafka.bootstrap
    )
    path = write_file(f"kafka.group.id={name}")

    relay.ok("replay", path)
    topics.write(name, numbered([5]))
    relay.ok("replay", path)
    assert numbers(far.read(name)) == [2, 3, 4, 5]

    relay.ok("replay", path, "--restart")
    assert numbers(far.read(name)) == [2, 3, 4, 5] * 2


def test_file_with_a_partition_copies_its_range_once(relay, write_file, topics, far, name):
    topics.write(topics.create(name, 2), numbered(range(9), partition=1) + numbered([-1], partition=0))
    path = write_file(
        "kafka.partition=1",
        "kafka.offset=4  # start here",
        "kafka.max.messages=3",
        "kafka.processing.delay=5",
    )

    relay.ok("replay", path)
    again = relay.ok("replay", path)
    mixed = relay.run("replay", path, "--count", "2")

    assert numbers(far.read(name)) == [4, 5, 6]
    assert "already finished" in again.stdout
    assert mixed.code == 2
