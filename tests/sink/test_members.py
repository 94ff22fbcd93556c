"""Members share the partitions, and one that has lost them writes nothing."""

import signal

import pytest

from tests.sink.handlers import JOURNAL
from tests.sink.pipelines import SHORT_SESSION
from tests.support.advice import paste
from tests.support.waiting import wait_until


def test_member_paused_inside_its_transaction_is_replaced_and_writes_nothing(sink, relay, tmp_path):
    relay.env = {"PAUSE_MARK": str(tmp_path / "paused")}
    sink.fail("2", "pause")
    sink.send(("a", "1"), ("a", "2"))
    sleeper = sink.start(*JOURNAL, *SHORT_SESSION)
    wait_until((tmp_path / "paused").exists)

    successor = sink.start(*JOURNAL, *SHORT_SESSION)
    sink.wait_for_journal(2)
    sleeper.signal(signal.SIGCONT)
    sleeper.wait_for_log("Trying again")
    assert successor.stop().code == 0
    sink.send(("a", "3"))

    sink.wait_for_journal(3)
    assert sleeper.stop().code == 0
    assert sink.journal() == ["1", "2", "3"]


def test_member_whose_partition_was_claimed_joins_again_before_it_writes(sink, target):
    sink.send(("a", "1"))
    running = sink.start(*JOURNAL)
    sink.wait_for_journal(1)
    target.execute("UPDATE _relay_offsets SET owner = 'another', next_offset = 2")

    sink.send(("a", "applied by the other"), ("a", "3"))

    sink.wait_for_journal(2)
    assert "Another member has taken over" in running.stderr
    assert sink.journal() == ["1", "3"]


def test_members_come_and_go_while_each_event_is_applied_once(sink):
    sent = 0

    def send():
        nonlocal sent
        sink.send(*((f"k{n % 20}", str(n)) for n in range(sent, sent + 500)), partitions=4)
        sent += 500

    send()
    first = sink.start(*JOURNAL, "--batch-size", "5")
    sink.wait_for_journal(1)
    second = sink.start(*JOURNAL, "--batch-size", "5")
    send()
    sink.wait_for_owners(2)
    send()
    assert first.stop().code == 0
    sink.drain(*JOURNAL)

    applied = list(map(int, sink.journal()))
    assert sorted(applied, key=lambda n: n % 20) == sorted(range(sent), key=lambda n: n % 20)
    assert second.stop().code == 0


def test_static_member_gets_its_partitions_back_at_once_and_new_topics_too(sink, topics):
    static = [*JOURNAL, "--topic", f"{sink.topic}.*", "--instance-id", "one", "--session-timeout", "5m"]
    sink.send(("a", "1"))
    first = sink.start(*static)
    sink.wait_for_journal(1)
    first.kill()
    sink.send(("a", "2"))
    topics.write(topics.create(f"{sink.topic}.more"), [{"key": b"b", "value": b"3"}])

    second = sink.start(*static)

    sink.wait_for_journal(3)
    assert sorted(sink.journal()) == ["1", "2", "3"]
    assert second.stop().code == 0


@pytest.mark.slow
def test_static_member_stops_for_a_live_rival(sink):
    static = [*JOURNAL, "--instance-id", "one", *SHORT_SESSION]
    sink.send(("a", "1"))
    first = sink.start(*static)
    sink.wait_for_journal(1)

    rival = sink.start(*static)

    assert "another sink has joined with --instance-id one" in first.wait().last_words(1)
    sink.send(("a", "2"))
    sink.wait_for_journal(2)
    assert "fenced" not in rival.stop().stderr


@pytest.mark.slow
def test_static_member_that_is_fenced_by_no_live_rival_joins_again(sink):
    static = [*JOURNAL, "--instance-id", "one", *SHORT_SESSION]
    sink.send(("a", "1"))
    fenced = sink.start(*static)
    sink.wait_for_journal(1)

    # After a pause or a network cut the client rarely fences itself. A rival that dies leaves the same.
    other = sink.start(*static)
    fenced.wait_for_log("was fenced")
    other.kill()
    sink.send(("a", "2"))

    sink.wait_for_journal(2)
    assert sink.journal() == ["1", "2"]
    assert fenced.stop().code == 0


@pytest.mark.slow
def test_sink_of_another_database_does_not_take_a_share_of_the_group(sink, make_db):
    sink.send(("a", "1"), partitions=2)
    running = sink.start("--table", "latest", "--group", sink.group)
    sink.wait_for_owners(1)
    second = make_db("second")
    sink.url = second.url

    message = sink.refusal("--table", "latest", "--group", sink.group, *SHORT_SESSION)

    assert "its own --group" in message
    paste(sink.relay, message, "sink")
    assert second.column("SELECT aggregate_id FROM latest") == ["a"]
    assert running.stop().code == 0


def test_batch_does_not_commit_once_another_member_has_stored_a_later_generation(mirror, db, target):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    mirror.capture()
    running = mirror.start("--log-level", "debug")
    mirror.wait_until_equal(running)
    target.execute("UPDATE _relay_mirrors SET generation = generation + 1")
    db.execute("INSERT INTO t VALUES (1)")

    mirror.capture()

    running.wait_for_log("later generation")
    assert target.query("SELECT * FROM t") == []
