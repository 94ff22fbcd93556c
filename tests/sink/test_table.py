"""`--table` keeps the latest payload of each aggregate."""

from relay import outbox
from relay.outbox.migrate import migrate
from tests.support.advice import paste, paste_sql


def latest(sink):
    return dict(sink.target.query("SELECT aggregate_id, payload FROM latest"))


def test_outbox_feeds_the_table_but_not_in_its_own_database(sink, relay, db, target, name):
    migrate(db.engine)
    with db.engine.begin() as connection:
        outbox.enqueue(connection, name, 1, "Placed", {"total": 1})
        event_id = outbox.enqueue(connection, name, 1, "Paid", {"total": 2})
    relay.ok("outbox", "--db", db.url, "--brokers", sink.brokers, "--drain")

    sink.drain("--table", "latest")

    rows = target.query("SELECT aggregate_type, aggregate_id, event_id, event_type, payload FROM latest")
    assert rows == [(name, "1", event_id, "Paid", b'{"total":2}')]
    sink.url = db.url
    assert "comes from" in sink.refusal("--table", "latest")


def test_payloads_arrive_byte_for_byte_and_tombstones_delete(sink):
    payloads = {"a": b"it's \\ \0 %s \x1a\n", "A": bytes(range(256)), "a ": b"", "é'": "😀".encode()}
    sink.send(("gone", "1"), ("a", "old"), partitions=2)
    sink.drain("--table", "latest")
    sink.send(("gone", None), *payloads.items(), (None, "keyless"), (b"\xff", "binary key"))

    sink.drain("--table", "latest")

    assert latest(sink) == payloads
    assert {letter["key"] for letter in sink.letters()} == {None, "\\xff"}


def test_older_event_from_an_aggregates_old_partition_does_not_win(sink, relay):
    relay.env = {"RELAY_SINK_TABLE": "latest", "RELAY_TABLE": "meant for cdc"}
    sink.send(("a", "new", {"partition": 1, "timestamp_ms": 4_000}), partitions=2)
    sink.drain()
    sink.send(("a", "old", {"partition": 0, "timestamp_ms": 3_000}))

    sink.drain()

    assert latest(sink) == {"a": b"new"}


def test_deleted_records_stop_the_sink_until_it_is_told_to_start_over(sink):
    sink.send(("a", "1"))
    sink.drain("--table", "latest")
    sink.send(("b", "2"), ("c", "3"))
    sink.delete_records(sink.topic, 2)

    message = sink.refusal("--table", "latest")

    assert f"--start-over {sink.topic}" in message
    assert (latest(sink), sink.offsets()) == ({"a": b"1"}, [1])
    paste(sink.relay, message, "sink")
    assert latest(sink) == {"a": b"1", "c": b"3"}


def test_recreated_topic_stops_the_sink(sink, topics):
    sink.send(("a", "1"))
    sink.drain("--table", "latest")
    topics.delete(sink.topic)
    sink.send(("b", "2"), ("c", "3"))

    message = sink.refusal("--table", "latest")

    assert "deleted and created again" in message
    assert latest(sink) == {"a": b"1"}
    paste(sink.relay, message, "sink")
    assert latest(sink) == {"a": b"1", "b": b"2", "c": b"3"}


def test_table_that_is_moved_aside_is_built_again_with_its_earlier_events(sink, target):
    sink.send(("a", "1"))
    sink.drain("--table", "latest")
    target.execute("ALTER TABLE latest DROP event_type")

    paste_sql(target, sink.refusal("--table", "latest"))
    sink.drain("--table", "latest")

    assert latest(sink) == {"a": b"1"}


def test_globs_choose_the_topics(sink, topics):
    for end in ("a1", "b1", "a12", "c1"):
        topics.write(topics.create(f"{sink.topic}.{end}"), [{"key": end.encode(), "value": b""}])
    sink.pattern = f"{sink.topic}.[!b-c]?"

    sink.drain("--table", "latest", "--topic", f"*{sink.name}.[c]*", "--topic", "no(such+")

    assert latest(sink).keys() == {"a1", "c1"}


def test_state_of_a_later_release_is_refused(sink, target):
    sink.drain("--table", "latest")
    target.execute("UPDATE _relay_version SET version = 2")

    assert "later release" in sink.refusal("--table", "latest")
