"""`relay groups`, checked against Kafka's own tools."""

from datetime import UTC, datetime, timedelta

from tests.support.waiting import wait_until

START = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)


def kafkas_view(kafka, group):
    """Partition, offset, end offset and lag."""
    text = kafka.tool("consumer.group.ConsumerGroupCommand", "--describe", "--group", group)
    return sorted(tuple(map(int, line.split()[2:6])) for line in text.splitlines() if line.startswith(group))


def our_view(relay, group):
    partitions = relay.ok("groups", "describe", group, "--json").json()["partitions"]
    return [(each["partition"], each["offset"], each["end_offset"], each["lag"]) for each in partitions]


def write_ten(topics, name):
    first = int(START.timestamp() * 1000)
    fields = [{"value": b"%d" % n, "partition": n % 2, "timestamp_ms": first + 1000 * n} for n in range(10)]
    topics.write(topics.create(name, 2), fields)


def test_lag_is_what_kafka_reports(relay, kafka, topics, name):
    write_ten(topics, name)
    relay.ok("consume", name, "--group", name, "--from-beginning", "--count", "3")

    ours = our_view(relay, name)

    assert ours == kafkas_view(kafka, name)
    assert sum(lag for *_, lag in ours) == 7
    assert "with a lag of 7" in relay.ok("groups", "describe", name).stdout
    assert {"name": name, "state": "empty", "protocol": "classic"} in relay.ok(
        "groups", "list", "--json"
    ).json()


def test_reset_moves_offsets_to_where_it_says(relay, kafka, topics, name):
    write_ten(topics, name)

    for options, expected in [
        (["--topic", name, "--to-latest"], [5, 5]),
        (["--to-time", (START + timedelta(seconds=5)).isoformat()], [3, 2]),
        (["--to-earliest", "--dry-run"], [3, 2]),
        (["--shift-by", "-9"], [0, 0]),
        (["--partition", "1", "--to-offset", "4"], [0, 4]),
    ]:
        relay.ok("groups", "reset", name, *options, "--yes")
        assert [offset for _, offset, *_ in our_view(relay, name)] == expected, options

    assert relay.run("groups", "reset", name, "--to-latest").code == 2
    assert kafkas_view(kafka, name) == [(0, 0, 5, 5), (1, 4, 5, 1)]


def test_live_group_shows_its_member_and_refuses_a_reset(relay, topics, name):
    write_ten(topics, name)
    member = relay.start("consume", name, "--group", name, "--from-beginning")
    wait_until(lambda: len(member.stdout.split()) == 10)

    details = relay.ok("groups", "describe", name, "--json").json()
    refused = relay.run("groups", "reset", name, "--topic", name, "--to-earliest", "--yes")

    assert details["state"] == "stable"
    assert [each["member"] for each in details["partitions"]] == [details["members"][0]["id"]] * 2
    assert (refused.code, "has live members" in refused.stderr) == (1, True)


def test_unknown_group_is_named(relay, name):
    for arguments in (["describe", name], ["reset", name, "--to-latest", "--yes"]):
        result = relay.run("groups", *arguments)
        assert (result.code, name in result.stderr) == (2, True)
