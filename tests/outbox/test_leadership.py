import signal

from tests.support.outbox import Outbox, texts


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
    leader = outbox.start()
    leader.wait_for_log("leading")

    assert "with other settings" in outbox.stops("--topic-template", outbox.kind)
    assert "with other settings" in outbox.stops("--delivery", "at-least-once")

    outbox.insert(1)
    outbox.wait_for(1)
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

    assert f"Use --name outbox-{outbox.kind}" in outbox.stops("--name", f"{outbox.kind}-other")
