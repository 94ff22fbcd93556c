import signal
import sys

from tests.support.outbox import Outbox, texts
from tests.support.waiting import wait_until


def leader_and_standby(outbox, *options):
    leader = outbox.start(*options)
    leader.wait_for_log("leading")
    standby = outbox.start(*options)
    standby.wait_for_log("standing by")
    return leader, standby


def test_standby_takes_over_from_a_killed_leader(outbox):
    leader, standby = leader_and_standby(outbox)
    outbox.insert(*range(5000))
    leader.kill()
    outbox.insert(*range(5000, 5100))

    standby.wait_for_log("leading")
    outbox.wait_for(5100)

    assert standby.stop().code == 0
    assert outbox.published_keys() == texts(range(5100))


def test_paused_leader_repeats_nothing_when_it_wakes(outbox):
    leader, standby = leader_and_standby(outbox, "--retention", "0")
    outbox.insert(*range(3000))
    leader.signal(signal.SIGSTOP)
    outbox.insert(*range(3000, 3100))
    outbox.wait_until_only([3100])

    leader.signal(signal.SIGCONT)
    leader.wait_for_log("standing by")
    assert standby.stop().code == 0
    outbox.insert("last")

    outbox.wait_for(3101)
    assert outbox.published_keys() == [*texts(range(3100)), "last"]


def test_second_relay_with_other_settings_stops_and_fences_nobody(outbox):
    outbox.insert(1)
    leader = outbox.start()
    outbox.wait_for(1)

    assert "with other settings (--topic-template)" in outbox.stops("--topic-template", outbox.kind)
    assert "with other settings (--delivery)" in outbox.stops("--delivery", "at-least-once")

    outbox.insert(2)
    outbox.wait_for(2)
    assert "Trying again" not in leader.stderr


def test_drain_beside_a_live_leader_waits_for_it(outbox):
    leader = outbox.start()
    leader.wait_for_log("leading")
    outbox.insert(*range(2000))

    result = outbox.drain()

    assert "leading" not in result.stderr
    assert outbox.published_keys() == texts(range(2000))


def test_second_database_under_one_name_stops(outbox, make_db):
    other = Outbox(make_db("other"), outbox.brokers, outbox.topics, outbox.relay)
    outbox.start("--name", outbox.kind).wait_for_log("leading")
    other.insert("other")

    assert "Give each database its own --name" in other.stops("--name", outbox.kind)

    other.drain()
    assert other.published_keys() == ["other"]


def test_second_name_for_one_outbox_stops(outbox):
    outbox.drain()
    outbox.insert(1, 2)

    refusal = outbox.stops("--name", f"{outbox.kind}-other", "--retention", "0")

    assert f"Use --name outbox-{outbox.kind}" in refusal
    assert (outbox.published_keys(), outbox.ids()) == ([], [1, 2])


def test_position_topic_with_more_partitions_is_refused_while_it_is_empty(outbox):
    outbox.topics.create(outbox.position_topic, partitions=4, config={"cleanup.policy": "compact"})

    assert "has 4 partitions" in outbox.stops("--drain")


def test_position_topic_that_gained_partitions_still_has_one_leader(outbox):
    outbox.drain()
    outbox.relay.ok(
        "topics", "alter", outbox.position_topic, "--partitions", "4", "--brokers", outbox.brokers
    )
    relays = [outbox.start(), outbox.start()]
    outbox.insert(*range(1000))

    wait_until(lambda: any("standing by" in each.stderr for each in relays), "a standby")
    outbox.wait_for(1000)

    assert outbox.published_keys() == texts(range(1000))


PAUSES_AFTER_SENDING = """
import os, signal
from relay.cli.main import main
from relay.kafka.writer import Writer

write, flush = Writer.write, Writer.flush

def arm(writer, run):
    write(writer, run)
    if b"pause" in run.keys:
        Writer.flush = pause

def pause(writer):
    Writer.flush = flush
    flush(writer)
    os.kill(os.getpid(), signal.SIGSTOP)

Writer.write = arm
main()
"""


def test_paused_leader_without_transactions_does_not_turn_the_position_back(outbox):
    options = ("--delivery", "at-least-once", "--retention", "0")
    paused = outbox.relay.spawn(
        sys.executable, "-c", PAUSES_AFTER_SENDING, *outbox.command("outbox", *options)
    )
    paused.wait_for_log("leading")
    outbox.insert("pause")
    outbox.wait_for(1)
    outbox.insert("later")
    outbox.drain(*options)

    paused.signal(signal.SIGCONT)
    paused.wait_for_log("leading", count=2)
    outbox.insert("last")

    outbox.wait_until_only([3])
    assert outbox.published_keys() == ["pause", "pause", "later", "last"]
