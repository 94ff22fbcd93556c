"""A replay copies each record once, however often it is run."""

import random

import pytest

from tests.replay.records import numbered, numbers
from tests.support.waiting import wait_until


def test_killed_replay_resumes_with_no_repeats_and_keeps_its_first_end(relay, across, topics, far, name):
    topics.write(topics.create(name, 3), [{"key": b"%d" % (n % 10), "value": b"%d" % n} for n in range(3000)])
    replay = relay.start(*across, "--rate", "30")
    far.wait_for(name, 10)
    replay.kill()
    topics.write(name, numbered([-1]))

    outcome = relay.ok(*across, "--json").json()

    copied = numbers(far.read(name))
    assert sorted(copied, key=lambda number: number % 10) == sorted(
        range(3000), key=lambda number: number % 10
    )
    assert outcome["records"] < outcome["total"] == 3000


def test_interrupted_replay_does_not_report_success_and_its_count_spans_runs(
    relay, across, topics, far, name
):
    topics.write(topics.create(name), numbered(range(2000)))
    replay = relay.start(*across, "--count", "1500", "--rate", "20")
    far.wait_for(name, 2)

    stopped = replay.stop()
    relay.ok(*across, "--count", "1500")

    assert stopped.code == 1
    assert "stopped before its end" in stopped.stderr
    assert numbers(far.read(name)) == list(range(1500))


def test_finished_replay_says_so_and_restart_repeats_it(relay, across, topics, far, name):
    topics.write(topics.create(name), numbered([1, 2]))
    relay.ok(*across)

    again = relay.ok(*across)
    assert "already finished, with 2 records" in again.stdout
    assert numbers(far.read(name)) == [1, 2]

    relay.ok(*across, "--restart")
    assert numbers(far.read(name)) == [1, 2, 1, 2]


def test_deleted_position_or_target_stops_it_until_it_is_restarted(relay, across, topics, far, name):
    topics.write(topics.create(name), numbered([1]))
    command = [*across, "--name", name]
    relay.ok(*command)

    far.delete(f"relay.{name}.position")
    forgotten = relay.run(*command)
    assert (forgotten.code, numbers(far.read(name))) == (1, [1])
    relay.ok(*command, "--restart")
    assert numbers(far.read(name)) == [1, 1]

    far.delete(name)
    emptied = relay.run(*command)
    relay.ok(*command, "--restart")

    assert "is gone" in forgotten.stderr
    assert (emptied.code, "was deleted" in emptied.stderr) == (1, True)
    assert numbers(far.read(name)) == [1]


@pytest.mark.slow
def test_two_replays_at_once_copy_once(relay, across, topics, far, name):
    topics.write(topics.create(name), numbered(range(100)))

    replays = [relay.start(*across, "--rate", "100") for _ in range(2)]

    assert [replay.wait().code for replay in replays] == [0, 0]
    assert numbers(far.read(name)) == list(range(100))


def test_recreated_source_or_a_name_of_another_range_stops(relay, across, topics, far, name):
    topics.write(topics.create(name), numbered([1]))
    relay.ok(*across, "--name", name)
    other_range = relay.run(*across, "--name", name, "--count", "5")
    topics.delete(name)
    topics.write(topics.create(name), numbered([2, 3]))

    recreated = relay.run(*across, "--name", name)
    relay.ok(*across, "--name", name, "--restart")

    assert (other_range.code, recreated.code) == (1, 1)
    assert "another source, target or range" in other_range.stderr
    assert "deleted and created again" in recreated.stderr
    assert numbers(far.read(name)) == [1, 2, 3]


def test_records_deleted_before_their_turn_stop_it_until_they_are_given_up(
    relay, across, kafka, topics, far, name
):
    topics.write(topics.create(name), numbered(range(10)))
    replay = relay.start(*across, "--delay", "1h")
    far.wait_for(name, 1)
    replay.stop()
    relay.ok("topics", "delete-records", name, "--before-offset", "7", "--yes", "--brokers", kafka.bootstrap)

    stopped = relay.run(*across)
    relay.ok(*across, "--skip-deleted")

    assert stopped.code == 1
    assert "no longer holds offset 1" in stopped.stderr
    assert numbers(far.read(name)) == [0, 7, 8, 9]


def test_record_that_the_target_rejects_is_named_and_can_be_skipped(relay, across, topics, far, name):
    topics.write(topics.create(name), [b"0", random.Random(3).randbytes(950_000), b"2"])
    far.create(name, config={"max.message.bytes": "100000"})

    stopped = relay.run(*across)
    relay.ok(*across, "--skip", "0:1")

    assert stopped.code == 1
    assert "--skip 0:1" in stopped.stderr
    assert numbers(far.read(name)) == [0, 2]


def test_wrong_password_for_the_target_is_named_and_not_shown(relay, across, topics, name):
    topics.create(name)

    result = relay.run(*across, env={"RELAY_TARGET_KAFKA_PASSWORD": "not-the-one"})

    assert (result.code, len(result.stderr.splitlines())) == (1, 1)
    assert "not-the-one" not in result.output


@pytest.mark.slow
def test_outage_of_the_source_is_not_taken_for_an_idle_topic(
    relay, kafka, own_kafka, make_topics, topics, name
):
    source = own_kafka()
    origin = make_topics(source)
    origin.write(origin.create(name), numbered([1]))
    clusters = ["--brokers", source.bootstrap, "--target-brokers", kafka.bootstrap]
    replay = relay.start("replay", *clusters, "--from", name, "--to", name, "--idle-timeout", "15s")
    topics.wait_for(name, 1)

    source.kill()
    replay.wait_for_log("Trying again", count=2)
    source.start()
    origin.write(name, numbered([2]))

    assert replay.wait().code == 0
    assert numbers(topics.read(name)) == [1, 2]


@pytest.mark.slow
def test_replay_that_is_killed_again_and_again_copies_once(relay, across, kafka, second_kafka, far, name):
    count = 60_000
    relay.ok("topics", "create", name, "--partitions", "4", "--brokers", kafka.bootstrap)
    relay.ok("produce", name, "--verifiable", count, "--brokers", kafka.bootstrap)
    far.create(name, 4)

    for round_number in range(1, 5):
        replay = relay.start(*across, "--rate", "5000")
        enough = round_number * 3000
        wait_until(lambda: len(far.read(name, settle=False)) > enough)  # noqa: B023
        replay.kill()
    relay.ok(*across)

    assert sorted(int(each.key) for each in far.read(name)) == list(range(count))
    relay.ok("consume", name, "--verifiable", "--brokers", second_kafka.bootstrap)
