"""Passing errors in disguise, and other ways in which an event could go astray."""

import pytest

from tests.sink.handlers import JOURNAL


@pytest.fixture
def rival(target):
    target.execute("CREATE TABLE totals (id INT PRIMARY KEY, n INT)")
    return target.connect(autocommit=False).cursor()


class NotUtf8(str):
    def encode(self, *_):
        return b"\xff"


def send_unreadable_header(sink, topic, key):
    sink.topics.write(topic, [{"key": key, "value": b"1", "headers": [(NotUtf8("x"), b""), ("id", b"7")]}])


def test_deadlock_inside_a_handlers_savepoint_is_retried(sink, target, rival):
    target.execute("INSERT INTO totals VALUES (1, 0), (2, 0)")
    # InnoDB rolls back the smaller transaction.
    rival.executemany("INSERT INTO journal (payload) VALUES (%s)", [("x",)] * 1000)
    rival.execute("SELECT * FROM totals WHERE id = 2 FOR UPDATE")
    sink.send(("a", "1"))
    running = sink.start("--handler", "racing_handlers:nested", "--drain")
    target.wait_for_lock_wait()

    rival.execute("SELECT * FROM totals WHERE id = 1 FOR UPDATE")
    rival.connection.rollback()

    assert running.wait().code == 0, running.stderr
    assert target.column("SELECT n FROM totals") == [1, 1]


def test_event_that_loses_a_race_for_a_new_row_is_not_a_letter(sink, target, rival):
    rival.execute("INSERT INTO totals VALUES (1, 5)")
    sink.send(("a", "1"))
    running = sink.start("--handler", "racing_handlers:get_or_create", "--drain")
    target.wait_for_lock_wait()

    rival.connection.commit()

    assert running.wait().code == 0
    assert target.column("SELECT n FROM totals") == [6]


def test_letter_is_not_given_to_another_handler(sink):
    sink.fail("1", "bad")
    sink.send(("a", "1"))
    sink.drain(*JOURNAL)

    result = sink.dead_letters("retry", "--all", "--handler", "handlers:count")

    assert "--handler handlers:journal" in result.stderr
    assert (sink.journal(), len(sink.letters())) == ([], 1)


def test_event_with_an_unreadable_header_is_a_letter_not_an_event_without_headers(sink):
    sink.send(("a", "0"))
    for _ in range(2):
        send_unreadable_header(sink, sink.topic, b"b")

    sink.drain(*JOURNAL)

    assert sink.journal() == ["0"]
    assert [(each["offset"], each["waiting"]) for each in sink.letters()] == [(1, False), (2, True)]


def test_change_with_an_unreadable_header_is_a_letter(mirror, db):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    mirror.capture()
    send_unreadable_header(mirror, mirror.topic("t"), b"b")

    mirror.drain()

    mirror.assert_equal()
    assert ["not UTF-8" in each["cause"] for each in mirror.letters()] == [True]


def test_interrupted_drain_does_not_report_success(sink):
    sink.fail("1", "retry")
    sink.send(("a", "1"))
    running = sink.start(*JOURNAL, "--drain")
    running.wait_for_log("Not yet")

    assert running.stop().code == 1
    assert "interrupted" in running.stderr
