import pytest

from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.poller.repairs import resume as resuming
from tests.support.advice import paste
from tests.support.outbox import Outbox, texts


def test_deleted_position_stops_until_an_operator_says_where_to_go_on(outbox):
    outbox.insert(1, 2)
    outbox.drain()
    outbox.topics.delete(outbox.position_topic)
    outbox.insert(3)

    message = outbox.stops()
    assert "--from-id 1" in outbox.relay.run(*outbox.command("resume")).last_words(1)
    assert outbox.published_keys() == ["1", "2"]

    outbox.relay.ok(*outbox.command("resume", "--from-id", "3"))
    outbox.drain()
    assert outbox.published_keys() == ["1", "2", "3"]

    paste(outbox.relay, message, "resume")
    outbox.drain()
    assert outbox.published_keys() == ["1", "2", "3"] * 2


def test_truncate_stops_a_running_relay_and_no_new_row_is_pruned(outbox):
    relay = outbox.start("--retention", "0")
    outbox.insert(*range(5))
    outbox.wait_for(5)

    outbox.db.execute("TRUNCATE outbox")
    outbox.insert(*range(5, 15))

    assert relay.wait().code == 1
    assert "relay resume" in relay.stderr
    assert "truncated or restored" in outbox.stops("--retention", "0")
    assert outbox.ids() == list(range(1, 11))

    paste(outbox.relay, relay.stderr, "resume")
    outbox.drain()
    assert outbox.published_keys() == texts(range(15))


def test_resume_after_a_restore_publishes_only_the_new_rows(outbox):
    outbox.insert(*range(10))
    outbox.drain()
    outbox.db.execute_all("DELETE FROM outbox WHERE id > 4", "ALTER TABLE outbox AUTO_INCREMENT = 5")
    outbox.insert("new-5", "new-6")

    assert "truncated or restored" in outbox.stops("--retention", "0")
    assert (outbox.ids(), outbox.position()["cursor"]) == ([1, 2, 3, 4, 5, 6], 10)
    outbox.relay.ok(*outbox.command("resume"))
    outbox.drain()

    assert outbox.published_keys() == [*texts(range(10)), "new-5", "new-6"]


def test_resume_does_not_trust_a_clock_that_dates_new_rows_before_published_ones(outbox):
    outbox.insert("old", "old")
    outbox.drain()
    outbox.db.execute_all("TRUNCATE outbox", "SET timestamp = UNIX_TIMESTAMP() - 600")
    outbox.insert("new-1", "new-2")

    paste(outbox.relay, outbox.relay.run(*outbox.command("resume")).last_words(1), "resume")
    outbox.drain()

    assert outbox.published_keys() == ["old", "old", "new-1", "new-2"]


@pytest.mark.parametrize("new", [["new-5"], ["new-5", "new-6", "new-7"]])
@pytest.mark.slow
def test_resume_loses_no_row_that_a_slow_clock_dates_among_the_published_ones(outbox, new):
    outbox.insert(*range(10))
    outbox.drain()
    outbox.db.execute_all("DELETE FROM outbox WHERE id > 4", "ALTER TABLE outbox AUTO_INCREMENT = 5")
    outbox.db.execute("SET timestamp = UNIX_TIMESTAMP() - 60")
    outbox.insert(*new)

    paste(outbox.relay, outbox.stops(), "resume")
    outbox.drain()

    assert outbox.published_keys() == [*texts(range(10)), *new]


def test_outbox_of_another_name_is_published_under_either(outbox):
    outbox.insert(1)
    outbox.drain()
    outbox.insert(2)
    message = outbox.refusal("--name", outbox.kind)

    paste(outbox.relay, message, "outbox")
    outbox.insert(3)
    paste(outbox.relay, message, "resume")
    outbox.drain("--name", outbox.kind)

    assert outbox.published_keys() == ["1", "2", "3"]


@pytest.mark.parametrize("advice", ["outbox", "resume"])
def test_second_outbox_takes_a_name_of_its_own_or_replaces_the_first(outbox, make_db, advice):
    outbox.drain("--name", outbox.kind)
    second = Outbox(make_db("second"), outbox.brokers, outbox.topics, outbox.relay)
    second.insert(1)

    paste(outbox.relay, second.refusal("--name", outbox.kind), advice)
    if advice == "resume":
        second.drain("--name", outbox.kind)

    assert second.published_keys() == ["1"]


def test_resume_moves_an_outbox_to_a_new_name(outbox):
    outbox.insert("old")
    outbox.drain()
    moment = outbox.db.scalar("SELECT UTC_TIMESTAMP(6)").isoformat()
    outbox.insert("new")

    outbox.relay.ok(*outbox.command("resume", "--name", outbox.kind, "--since", moment))
    outbox.drain("--name", outbox.kind)

    assert outbox.published_keys() == ["old", "new"]


def test_republish_sends_published_events_again_by_id_or_time(outbox):
    outbox.insert(1, 2, 3)
    moment = outbox.db.scalar("SELECT UTC_TIMESTAMP(6)").isoformat()
    outbox.insert(4, 5)
    outbox.drain()
    outbox.insert("unpublished")
    first = outbox.event_ids()

    outbox.relay.ok(*outbox.command("republish", "--from-id", "2", "--to-id", "3"))
    result = outbox.relay.ok(*outbox.command("republish", "--since", moment))

    assert "Published 2 events again" in result.stdout
    assert outbox.event_ids() == first + first[1:]


def test_position_moves_with_the_name_there_and_back(outbox):
    outbox.insert(1)
    outbox.drain()
    outbox.insert(2)

    outbox.relay.ok(*outbox.command("resume", "--name", outbox.kind))
    outbox.drain("--name", outbox.kind)
    outbox.insert(3)
    outbox.relay.ok(*outbox.command("resume"))
    outbox.drain()

    assert outbox.published_keys() == ["1", "2", "3"]


def test_row_that_commits_while_resume_looks_is_published(outbox, monkeypatch):
    outbox.insert(*range(10))
    outbox.drain()
    outbox.db.execute("TRUNCATE outbox")
    before = resuming._before

    # The first call is only a trial run.
    writes = iter([(), ("new",)])

    def write_first(*arguments):
        outbox.insert(*next(writes))
        return before(*arguments)

    monkeypatch.setattr(resuming, "_before", write_first)
    resuming.resume(
        Database.from_url(outbox.url), Cluster(outbox.brokers), f"outbox-{outbox.kind}", None, None
    )
    outbox.drain()

    assert outbox.published_keys() == [*texts(range(10)), "new"]


def test_position_topic_that_kafka_would_empty_is_refused(outbox):
    outbox.topics.create(outbox.position_topic)

    assert "--config cleanup.policy=compact" in outbox.stops("--drain")


def test_republish_after_a_truncate_does_not_send_the_new_rows(outbox):
    outbox.insert(1, 2)
    outbox.drain()
    outbox.db.execute("TRUNCATE outbox")
    outbox.insert(3)

    result = outbox.relay.run(*outbox.command("republish", "--from-id", "1"))

    assert "relay resume" in result.stderr
    assert outbox.published_keys() == ["1", "2"]


def test_copies_for_elsewhere_stay_off_the_topic_that_a_row_names(outbox):
    outbox.db.execute(
        "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, topic) VALUES ('a', '1', 'E', %s)",
        [outbox.topic],
    )
    outbox.drain()

    outbox.relay.ok(*outbox.command("republish", "--from-id", "1", "--topic-template", outbox.kind))

    assert outbox.published_keys() == ["1"]
    assert [record.key for record in outbox.topics.read(outbox.kind)] == [b"1"]
