"""Which records a replay takes."""

from datetime import UTC, datetime

import pytest

from relay.kafka.cluster import Cluster
from relay.kafka.group_admin import committed_offsets
from relay.kafka.topic_admin import connect
from tests.replay.records import AN_HOUR_AGO, numbered, numbers
from tests.support.waiting import wait_until


def at(second):
    return datetime.fromtimestamp(AN_HOUR_AGO / 1000 + second, UTC).isoformat()


@pytest.fixture
def twenty(topics, name):
    """Record n is in partition n % 2, at second n."""
    fields = [
        {"value": b"%d" % n, "partition": n % 2, "timestamp_ms": AN_HOUR_AGO + 1000 * n} for n in range(20)
    ]
    topics.write(topics.create(name, 2), fields)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--partition", "1", "--start-offset", "3", "--end-offset", "6"], [7, 9, 11]),
        (["--partition", "0", "--start-offset", "2", "--count", "3"], [4, 6, 8]),
        (["--start-time", at(18.5), "--end-time", at(99)], [19]),
        (["--start-time", at(99)], []),
    ],
    ids=["offsets", "count", "past-one-end", "past-all"],
)
def test_only_the_range_is_copied(relay, across, twenty, far, name, options, expected):
    outcome = relay.ok(*across, *options, "--json").json()

    assert sorted(numbers(far.read(name))) == expected
    assert (outcome["records"], outcome["finished"]) == (len(expected), True)


def test_range_of_time_is_exact_when_timestamps_are_out_of_order(relay, across, topics, far, name):
    seconds = [1, 5, 2, 20, 6, 9, 4, 8, 30]
    fields = [{"value": b"%d" % n, "timestamp_ms": AN_HOUR_AGO + 1000 * n} for n in seconds]
    topics.write(topics.create(name), fields)

    relay.ok(*across, "--start-time", at(5), "--end-time", at(9), "--delay", "1ms")

    assert numbers(far.read(name)) == [5, 6, 8]


def test_dry_run_shows_the_range_and_writes_nothing(relay, across, twenty, far, name):
    shown = relay.ok(*across, "--start-time", at(5), "--dry-run", "--json").json()

    assert shown["partitions"] == [
        {"partition": 0, "start": 3, "end": 10},
        {"partition": 1, "start": 2, "end": 10},
    ]
    assert (shown["at_most"], shown["creates_target"]) == (15, True)
    assert far.names(name) == []


def test_impossible_range_is_refused_before_anything_is_written(relay, across, twenty, far, name):
    for options, advice in [
        (["--partition", "2"], "Choose 0 to 1"),
        (["--start-offset", "3"], "Add --partition"),
        (["--partition", "0", "--start-offset", "11"], "Choose one from 0 to 10"),
        (["--start-time", at(5), "--end-time", at(4)], "not after --start-time"),
        (["--start-time", "yesterday"], "ISO 8601"),
        (["--follow", "--end-time", at(4)], "has no end"),
        (["--rate", "nan"], "is not a rate"),
        (["--from", f"{name}-typo"], "has no topic"),
    ]:
        result = relay.run(*across, *options)
        assert (result.code, len(result.stderr.splitlines())) == (2, 1), result.output
        assert advice in result.stderr
    assert far.names(name) == []


def test_following_takes_new_records_and_partitions_and_moves_its_group(
    relay, across, kafka, topics, far, name
):
    topics.write(topics.create(name), numbered([1]))
    replay = relay.start(*across, "--follow", "--group", name)
    far.wait_for(name, 1)

    topics.write(name, numbered([2]))
    relay.ok("topics", "alter", name, "--partitions", "2", "--brokers", kafka.bootstrap)
    wait_until(lambda: len(topics.admin.describe_topics([name])[0]["partitions"]) == 2)
    topics.write(name, numbered([3], partition=1))
    far.wait_for(name, 3)

    assert replay.stop().code == 0
    assert numbers(far.read(name)) == [1, 2, 3]
    assert committed_offsets(connect(Cluster(kafka.bootstrap)), name) == {name: {0: 2, 1: 1}}


def test_group_of_a_live_consumer_is_left_alone(relay, across, kafka, topics, far, name):
    topics.write(topics.create(name), numbered([1]))
    member = relay.start("consume", name, "--group", name, "--from-beginning", "--brokers", kafka.bootstrap)
    wait_until(lambda: member.stdout)

    refused = relay.run(*across, "--group", name)

    assert (refused.code, far.names(name)) == (1, [])
    assert "has live members" in refused.stderr


def test_group_that_fed_one_target_does_not_starve_another(relay, across, topics, far, name):
    topics.write(topics.create(name), numbered([1, 2, 3]))
    relay.ok(*across, "--group", name, "--count", "2")

    elsewhere = relay.run(*across, "--group", name, "--to", f"{name}-other")
    relay.ok(*across, "--group", name)

    assert elsewhere.code == 1
    assert "a group of its own" in elsewhere.stderr
    assert numbers(far.read(name)) == [1, 2, 3]


def test_following_after_a_finished_copy_repeats_nothing(relay, across, topics, far, name):
    topics.write(topics.create(name), numbered([1]))
    relay.ok(*across)
    topics.write(name, numbered([2]))

    relay.ok(*across, "--idle-timeout", "200ms")

    assert numbers(far.read(name)) == [1, 2]


def test_delay_longer_than_the_idle_timeout_loses_nothing(relay, across, topics, far, name):
    topics.write(topics.create(name), numbered(range(3)))

    relay.ok(*across, "--idle-timeout", "100ms", "--delay", "400ms")

    assert numbers(far.read(name)) == [0, 1, 2]
