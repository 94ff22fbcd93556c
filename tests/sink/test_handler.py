"""A handler's writes and the offsets commit together."""

import pytest

from tests.sink.handlers import JOURNAL
from tests.support.advice import paste


def test_each_event_is_handled_once_in_order_and_lag_tools_see_it(sink, topics):
    sink.send(*(("a", str(n)) for n in range(5)))
    sink.drain(*JOURNAL)
    sink.send(("a", "5"))

    sink.drain(*JOURNAL)

    assert sink.journal() == list("012345")
    [committed] = topics.admin.list_group_offsets(sink.group)[sink.group].values()
    assert committed.offset == 6


def test_batches_close_by_size_and_by_time(sink):
    sink.send(*(("a", "x") for _ in range(25)))

    sink.drain("--handler", "handlers:count", "--batch-size", "10", "--batch-timeout", "500ms")

    assert sink.journal() == ["10", "10", "5"]


def test_inbox_in_an_orm_session_drops_an_event_that_is_sent_again(sink):
    headers = {"headers": [("id", b"same"), ("type", b"Paid")]}
    sink.send(
        ("a", '{"total": 1.10}', headers), ("a", '{"total": 2}', headers), ("b", "no"), ("c", '{"total": 3}')
    )

    sink.drain("--handler", "handlers:once")

    assert sink.journal() == ["1.10", "3"]
    assert ["not JSON" in letter["cause"] for letter in sink.letters()] == [True]


def test_unmarked_exception_stops_the_sink_and_names_the_record(sink):
    sink.send(("a", "1"), ("b", "2"), ("c", "3"))
    sink.fail("2", "bug")

    message = sink.refusal(*JOURNAL)

    assert "offset 1" in message
    assert "KeyError: 'total'" in message
    assert "handlers.py, line" in message
    assert (sink.journal(), sink.offsets()) == ([], [0])
    paste(sink.relay, message, "sink")
    assert sink.journal() == ["1", "3"]


@pytest.mark.parametrize(("kind", "kept"), [("commit", []), ("ddl", ["1"])])
def test_handler_that_ends_the_transaction_stops_the_sink_with_its_offset_kept(sink, kind, kept):
    sink.send(("a", "1"))
    sink.fail("1", kind)

    assert "ended the sink's transaction" in sink.refusal(*JOURNAL)
    assert (sink.journal(), sink.offsets()) == (kept, [0])
    sink.heal()
    sink.drain(*JOURNAL)
    assert sink.journal() == [*kept, "1"]


def test_default_group_is_not_handed_to_another_handler(sink):
    sink.send(("a", "1"))
    sink.drain(*JOURNAL)

    message = sink.refusal("--handler", "handlers:count")

    paste(sink.relay, message.partition("go on from there")[2], "sink")
    assert sink.journal() == ["1"]
    paste(sink.relay, message, "sink")
    assert sink.target.column("SELECT aggregate FROM journal ORDER BY n") == ["a", "batch"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--handler", "handlers:asynchronous"], "plain function"),
        (["--handler", "handlers:one_parameter"], "events, connection"),
        (["--handler", "nowhere:nothing"], "cannot be loaded"),
        ([*JOURNAL, "--table", "t"], "exclude each other"),
        (["--table", "journal"], "lacks aggregate_type"),
        (["--table", "t", "--group", "a b"], "cannot be a sink's group"),
        (["--table", "t", "--session-timeout", "1s"], "group.min.session.timeout.ms"),
        (["--start-over", "*"], "relay resnapshot"),
    ],
)
def test_bad_input_gets_one_line(sink, arguments, cause):
    sink.send(("a", "1"))

    assert cause in sink.refusal(*arguments)
