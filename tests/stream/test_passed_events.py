"""Outbox events whose binlog the stream passes over are sent from the table, or given up by name."""

import random
from uuid import uuid4

import pytest

from relay.cdc.outbox.sent_events import IdRanges
from relay.outbox.migrate import migrate
from tests.stream.support import Capture, purge_all
from tests.support.advice import commands_in, paste, paste_sql

ROUTE = ("--outbox-table", "outbox", "--exclude-table", "*")
EVENT = "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload) VALUES (%s, 'a', 'Paid', %s)"


class Outbox(Capture):
    def arguments(self, *options):
        return super().arguments(*ROUTE, *options)

    def enqueue(self, *payloads, connection=None):
        for payload in payloads:
            (connection.cursor() if connection else self.db).execute(EVENT, (self.db.name, payload))

    def sent(self):
        return [record.value.decode() for record in self.topics.read(f"outbox.event.{self.db.name}")]

    def move_to_the_end(self):
        self.relay.ok(*self.command("position", "set", "now", "--yes"))

    def accept_loss(self, cause):
        message = self.stops()
        assert cause in message and f"--accept-loss {self.db.name}.outbox" in message
        paste(self.relay, message, "skip")
        self.drain()


@pytest.fixture
def make_outbox(make_db, kafka, topics, relay):
    def make(server):
        outbox = Outbox(make_db(server=server), kafka, topics, relay)
        migrate(outbox.db.engine)
        return outbox

    return make


@pytest.fixture
def outbox(make_outbox, mysql):
    return make_outbox(mysql)


def test_events_of_a_purged_binlog_are_sent_once_and_in_order(make_outbox, mysql_without_gtids):
    outbox = make_outbox(mysql_without_gtids)
    outbox.enqueue("before the first start")
    outbox.drain()
    late = outbox.db.connect(autocommit=False)
    outbox.enqueue("late", connection=late)
    outbox.enqueue("1")
    outbox.drain()
    late.commit()
    outbox.enqueue("2", "3")
    purge_all(outbox.db)

    paste(outbox.relay, outbox.stops(), "resnapshot")
    outbox.enqueue("4")
    outbox.drain("--chunk-rows", "2")

    assert outbox.sent() == ["1", "late", "2", "3", "4"]


def test_moved_position_sends_what_is_there_and_asks_about_what_is_gone(outbox):
    outbox.drain()
    outbox.enqueue("1")
    outbox.move_to_the_end()
    outbox.enqueue("in the table and in the stream")
    outbox.drain()
    assert outbox.sent() == ["1", "in the table and in the stream"]
    early = outbox.relay.run(*outbox.command("skip", "--accept-loss", f"{outbox.db.name}.outbox"))
    assert "has not stopped" in early.last_words(1)

    outbox.enqueue("gone", "4")
    outbox.db.execute("DELETE FROM outbox WHERE payload = 'gone'")
    outbox.move_to_the_end()
    outbox.accept_loss("lacks 1 of the unpublished ids from 3 to 4")
    assert outbox.sent()[2:] == ["4"]

    outbox.db.execute("TRUNCATE outbox")
    outbox.enqueue(*"abcde")
    outbox.move_to_the_end()
    outbox.accept_loss("truncated or restored")
    assert outbox.sent()[3:] == list("abcde")


def test_skipped_transaction_keeps_its_events(outbox):
    outbox.url = outbox.db.user("REPLICATION SLAVE, REPLICATION CLIENT ON *.*", "INSERT ON outbox")
    outbox.drain()
    outbox.enqueue("1")
    outbox.db.execute("SET binlog_row_image = MINIMAL")
    outbox.enqueue("2")
    outbox.db.execute("SET binlog_row_image = FULL")
    outbox.enqueue("3")

    paste(outbox.relay, outbox.stops(), "skip")
    paste_sql(outbox.db, outbox.stops())
    outbox.drain()

    assert outbox.sent() == ["1", "2", "3"]


def test_events_from_the_table_are_not_sent_again_however_many_gaps_their_ids_have(outbox):
    outbox.drain()
    outbox.db.execute("SET binlog_row_image = MINIMAL")
    outbox.enqueue("skipped")
    outbox.db.execute("SET binlog_row_image = FULL, auto_increment_increment = 2")
    outbox.enqueue(*map(str, range(150)))

    paste(outbox.relay, outbox.stops(), "skip")
    outbox.accept_loss("lacks")

    assert outbox.sent() == ["skipped", *map(str, range(150))]


@pytest.mark.parametrize("remedy", [("resnapshot", "--all"), ("position", "set", "now", "--yes")])
def test_lost_position_sends_the_whole_table(outbox, remedy):
    outbox.drain()
    outbox.topics.delete(f"relay.{outbox.name}.position")
    outbox.enqueue("1", "2")

    outbox.relay.ok(*outbox.command(*remedy))
    outbox.drain()

    assert outbox.sent() == ["1", "2"]


def test_table_without_numbers_cannot_show_that_nothing_is_gone(outbox):
    db = outbox.db
    db.execute_all(
        "DROP TABLE outbox",
        "CREATE TABLE outbox (id BINARY(16) PRIMARY KEY, aggregatetype TEXT, aggregateid TEXT, payload JSON)",
    )
    outbox.drain()
    db.execute("INSERT INTO outbox VALUES (%s, %s, 'a', '[1]')", (uuid4().bytes, db.name))
    outbox.move_to_the_end()

    outbox.accept_loss("Without an AUTO_INCREMENT key")

    assert outbox.sent() == ["[1]"]


def test_event_that_its_topic_refuses_is_passed_alone_or_let_in(outbox):
    outbox.topics.create(f"outbox.event.{outbox.db.name}", config={"max.message.bytes": "100000"})
    outbox.drain()
    large = [random.Random(seed).randbytes(150_000).hex() for seed in range(2)]
    outbox.enqueue("1")
    outbox.db.execute("BEGIN")
    outbox.enqueue("2", large[0], "3")
    outbox.db.execute("COMMIT")
    outbox.enqueue(large[1])

    message = outbox.stops()
    assert outbox.db.scalar("SELECT event_id FROM outbox WHERE id = 3") in commands_in(message, "skip")[0]
    paste(outbox.relay, message, "skip")
    message = outbox.stops()
    assert outbox.sent() == ["1", "2", "3"]
    paste(outbox.relay, message, "topics alter")
    outbox.drain()

    assert outbox.sent() == ["1", "2", "3", large[1]]


@pytest.mark.parametrize("seed", range(20))
def test_id_ranges_equal_a_set_above_their_floor(seed):
    numbers = random.Random(seed).choices(range(1, 1000), k=seed * 100)
    ids = IdRanges()
    for number in numbers:
        ids.add(number)

    known = set(range(ids.floor + 1, 1000))
    assert {each for each in range(1000) if each in ids} == known & set(numbers)
    assert {each for a, b in ids.gaps(1000) for each in range(a, b + 1)} == known - set(numbers)
    assert ids.has_forgotten_gaps or set(range(1, ids.floor + 1)) <= set(numbers)
