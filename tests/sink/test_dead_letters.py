"""Only a bad record becomes a dead letter, and it can be dealt with later."""

import pytest

from tests.sink.handlers import JOURNAL
from tests.support.advice import commands_in, paste
from tests.support.topics import headers


def test_bad_records_among_ten_thousand_are_set_apart_with_their_cause(mirror, db, target, topics):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    mirror.sync()
    target.execute("ALTER TABLE t ADD CONSTRAINT lucky CHECK (v <> 13)")
    db.execute_many("INSERT INTO t VALUES (%s, %s)", [(n, n) for n in range(10_000)])
    mirror.capture()
    mirror.forge("t", {"id": 9}, b"\xff not JSON")

    mirror.drain()

    assert target.column("SELECT id FROM t") == [n for n in range(10_000) if n != 13]
    letters = {letter["key"]: letter for letter in mirror.letters()}
    assert letters.keys() == {'{"id":9}', '{"id":13}'}
    assert "lucky" in letters['{"id":13}']["cause"]
    broken = letters['{"id":9}']
    assert "not JSON" in broken["cause"]
    assert mirror.dead_letters("show", broken["id"], "--json").json()["value"] == {
        "base64": "/yBub3QgSlNPTg=="
    }
    copies = {record.key: record for record in topics.read(f"{mirror.group}.dead-letters")}
    assert len(copies) == 2
    assert copies[b'{"id":9}'].value == b"\xff not JSON"
    for field in ("topic", "partition", "offset", "cause"):
        assert headers(copies[b'{"id":9}'])[f"dead-letter.{field}"] == str(broken[field]).encode()


def test_retry_applies_a_letter_but_never_over_newer_data(mirror, db, target):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    mirror.sync()
    target.execute("ALTER TABLE t ADD CONSTRAINT lucky CHECK (v <> 13)")
    db.execute("INSERT INTO t VALUES (1, 13), (2, 13)")
    mirror.sync()
    ids = {letter["key"]: letter["id"] for letter in mirror.letters()}
    db.execute("UPDATE t SET v = 14 WHERE id = 1")
    mirror.sync()
    assert mirror.dead_letters("retry", "--all").code == 4
    target.execute("ALTER TABLE t DROP CHECK lucky")

    assert "superseded" in mirror.dead_letters("retry", ids['{"id":1}']).stderr
    assert mirror.dead_letters("retry", ids['{"id":2}']).code == 0

    mirror.assert_equal()
    assert mirror.letters() == []


@pytest.mark.slow
def test_letter_of_an_earlier_generation_never_reaches_the_new_table(mirror, db, target):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    mirror.sync()
    target.execute("ALTER TABLE t ADD CHECK (v <> 13)")
    db.execute("INSERT INTO t VALUES (1, 13)")
    mirror.sync()
    db.execute("TRUNCATE t")
    mirror.sync()

    assert mirror.dead_letters("retry", "--all").code == 0

    mirror.assert_equal()
    assert mirror.letters() == []


def test_later_events_wait_behind_their_aggregates_letter(sink):
    sink.fail("a2", "bad")
    sink.send(("a", "a1"), ("a", "a2"), ("b", "b1"), ("a", "a3"))
    running = sink.start(*JOURNAL)
    sink.wait_for_journal(2)
    sink.send(("a", "a4"), ("b", "b2"))
    sink.wait_for_journal(3)
    assert sink.journal() == ["a1", "b1", "b2"]
    letters = sink.letters()
    assert [(each["offset"], each["waiting"]) for each in letters] == [(1, False), (3, True), (4, True)]

    assert "--handler handlers:journal" in sink.dead_letters("retry", "--all").stderr
    assert (
        "0 applied, 1 failed again, 2 still" in sink.dead_letters("retry", letters[2]["id"], *JOURNAL).stdout
    )
    sink.heal()
    assert "3 applied" in sink.dead_letters("retry", letters[0]["id"], *JOURNAL).stdout
    sink.send(("a", "a5"))
    sink.wait_for_journal(7)

    assert sink.journal() == ["a1", "b1", "b2", "a2", "a3", "a4", "a5"]
    assert running.stop().code == 0


@pytest.mark.slow
def test_discarding_a_letter_keeps_the_order_of_those_behind_it(sink):
    sink.fail("a1", "bad")
    sink.send(("a", "a1"), ("a", "a2"))
    sink.drain(*JOURNAL)
    first = sink.letters()[0]["id"]

    assert "--yes" in sink.dead_letters("discard", first).stderr
    assert sink.dead_letters("discard", first, "--yes").code == 0
    sink.send(("a", "a3"))
    sink.drain(*JOURNAL)
    assert sink.journal() == []
    sink.dead_letters("retry", "--all", *JOURNAL)

    assert sink.journal() == ["a2", "a3"]


def test_too_many_letters_stop_the_sink_with_nothing_lost(sink):
    sink.send(*((str(n), "far too long for the journal's column") for n in range(4)))

    options = (*JOURNAL, "--max-dead-letters", "3", "--batch-size", "2")

    message = sink.refusal(*options)

    assert "--max-dead-letters" in message
    assert (len(sink.letters()), sink.offsets()) == (2, [2])
    paste(sink.relay, message, "dead-letters discard")
    sink.drain(*options)
    assert [letter["offset"] for letter in sink.letters()] == [2, 3]


def test_batch_with_more_junk_than_the_limit_is_not_blamed_on_stored_letters(sink, target):
    sink.send(*[(None, "junk")] * 1500, ("a", "1"))

    message = sink.refusal("--table", "latest", "--batch-size", "1501", "--batch-timeout", "30s")

    assert (sink.letters(), commands_in(message, "dead-letters")) == ([], [])
    paste(sink.relay, message, "sink")
    assert len(sink.letters()) == 1500
    assert target.column("SELECT aggregate_id FROM latest") == ["a"]


@pytest.mark.slow
def test_letter_that_is_too_large_for_its_topic_is_copied_once_that_has_room(sink, topics, name):
    small = topics.create(f"letters-{name}", config={"max.message.bytes": "100"})
    options = ("--table", "latest", "--dead-letter-topic", small)
    sink.send((None, "junk"))

    paste(sink.relay, sink.refusal(*options), "topics alter")
    sink.drain(*options)

    assert [record.value for record in topics.read(small)] == [b"junk"]


@pytest.mark.slow
def test_too_many_waiting_events_stop_the_sink_until_their_letter_is_retried(sink):
    options = (*JOURNAL, "--max-dead-letters", "1", "--batch-size", "60")
    payloads = [str(n) for n in range(200)]
    sink.fail("0", "bad")
    sink.send(*(("a", each) for each in payloads))

    message = sink.refusal(*options)

    assert "events that wait behind them" in message
    assert 100 < len(sink.letters()) <= 160
    sink.heal()
    paste(sink.relay, message, "dead-letters retry")
    sink.drain(*options)

    assert sink.journal() == payloads


@pytest.mark.slow
def test_letter_that_was_not_copied_before_a_crash_is_copied_later(sink, target, topics, name):
    sink.fail("1", "bad")
    sink.send(("a", "1"))
    sink.drain(*JOURNAL)
    target.execute("UPDATE _relay_dead_letters SET copied = FALSE")

    sink.drain(*JOURNAL, "--dead-letter-topic", f"letters-{name}")

    assert [record.value for record in topics.read(f"letters-{name}")] == [b"1"]
