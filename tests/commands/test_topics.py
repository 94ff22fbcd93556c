"""`relay topics`, checked against Kafka's own tools."""

import os
import pty
import re
import subprocess

from tests.support.commands import RELAY
from tests.support.waiting import TIMEOUT, wait_until


def test_created_and_altered_topic_is_what_kafka_describes(relay, kafka, name):
    settings = ["--config", "retention.ms=90000000", "--config", "cleanup.policy=compact,delete"]
    relay.ok(
        "topics",
        "create",
        name,
        "--partitions",
        "2",
        "--replication-factor",
        "1",
        *settings,
        "--config",
        "flush.ms=5",
    )
    relay.ok(
        "topics", "alter", name, "--partitions", "3", "--config", "retention.ms=-1", "--unset", "flush.ms"
    )

    theirs = kafka.tool("TopicCommand", "--describe", "--topic", name)
    ours = relay.ok("topics", "describe", name, "--json").json()

    assert ours["config"] == {"cleanup.policy": "compact,delete", "retention.ms": "-1"}
    assert all(f"{key}={value}" in theirs for key, value in ours["config"].items())
    assert "flush.ms" not in theirs
    assert f"TopicId: {ours['id']}\tPartitionCount: 3\tReplicationFactor: 1" in theirs
    assert re.findall(r"Partition: (\d)\tLeader: (\d)\tReplicas: (\d)\tIsr: (\d)", theirs) == [
        tuple(map(str, (each["partition"], each["leader"], *each["replicas"], *each["in_sync"])))
        for each in ours["partitions"]
    ]


def test_list_has_the_topics_that_kafka_lists(relay, kafka, topics, name):
    topics.create(f"{name}-b", 2)
    topics.create(f"{name}-a")

    theirs = [line for line in kafka.tool("TopicCommand", "--list").split() if name in line]
    ours = [each for each in relay.ok("topics", "list", "--json").json() if name in each["name"]]
    table = [line.split() for line in relay.ok("topics", "list").stdout.splitlines() if name in line]

    assert [each["name"] for each in ours] == theirs
    assert table == [[f"{name}-a", "1", "1"], [f"{name}-b", "2", "1"]]


def test_deleted_records_leave_the_offsets_that_kafka_reports(relay, kafka, topics, name):
    topics.write(topics.create(name, 2), [{"value": b"v", "partition": number % 2} for number in range(10)])

    relay.ok("topics", "delete-records", name, "--partition", "1", "--before-offset", "3", "--yes")

    assert kafka.tool("GetOffsetShell", "--topic", name, "--time", "earliest").split() == [
        f"{name}:0:0",
        f"{name}:1:3",
    ]
    partitions = relay.ok("topics", "describe", name, "--json").json()["partitions"]
    assert [(each["first_offset"], each["end_offset"]) for each in partitions] == [(0, 5), (3, 5)]


def test_nothing_is_destroyed_without_consent(relay, topics, name):
    topics.write(topics.create(name), [b"kept"])

    for arguments in (
        ["delete", name],
        ["delete-records", name, "--all-records"],
        ["alter", name, "--config", "retention.ms=+1"],
        ["alter", name, "--config", "cleanup.policy=compact"],
    ):
        result = relay.run("topics", *arguments, stdin="y\n")
        assert (result.code, "add --yes" in result.stderr) == (2, True), arguments
    assert relay.run("topics", "delete", name, f"{name}-typo", "--yes").code == 2

    assert [each.value for each in topics.read(name)] == [b"kept"]


def test_delete_asks_on_a_terminal(kafka, topics, name):
    def answer(text):
        ours, theirs = pty.openpty()
        os.write(ours, text)
        command = [RELAY, "topics", "delete", name, "--brokers", kafka.bootstrap]
        result = subprocess.run(command, stdin=theirs, capture_output=True, timeout=TIMEOUT)
        os.close(ours)
        os.close(theirs)
        return result.returncode

    topics.create(name)

    assert answer(b"\n") != 0
    assert topics.names(name) == [name]
    assert answer(b"y\n") == 0
    wait_until(lambda: not topics.names(name))


def test_mistake_gets_one_line_that_names_it(relay, topics, name):
    topics.create(name, 2)

    for arguments, cause in [
        (["create", name], "already has a topic"),
        (["create", "no spaces"], "cannot be a topic's name"),
        (["create", f"{name}-x", "--replication-factor", "9"], "replication factor"),
        (["create", f"{name}-x", "--config", "retention=1"], "retention"),
        (["create", f"{name}-x", "--config", "retention.ms"], "name=value"),
        (["alter", name, "--partitions", "1"], "cannot remove any"),
        (["alter", name, "--config", "retention.ms=7d"], "7d"),
        (["alter", name, "--unset", "retention"], "has no setting 'retention'"),
        (["describe", f"{name}-x"], "has no topic"),
        (["delete-records", name, "--partition", "0", "--before-offset", "5", "--yes"], "has no offset 5"),
    ]:
        result = relay.run("topics", *arguments)
        assert result.code in (1, 2), result.output
        assert len(result.output.splitlines()) == 1
        assert cause in result.stderr
    assert relay.ok("topics", "create", name, "--if-not-exists", "--json").json()["created"] is False
