import random

import pytest

from relay.core.activity import Activity
from relay.mysql.database import Database
from relay.poller.poller import Poller
from relay.poller.position import OutboxPosition
from relay.poller.rows import BATCH_BYTES, RowReader
from tests.support.outbox import Outbox, texts


def test_record_has_the_documented_topic_key_headers_and_value(outbox):
    outbox.db.execute(
        "INSERT INTO outbox (event_id, aggregate_type, aggregate_id, event_type, payload, headers)"
        """ VALUES ('e-1', %s, 'заказ 7 ', 'Bezahlt✓', '{}', '{"tenant": "æ\\\\"", "empty": ""}'),"""
        " ('e-2', %s, '8', 'Gone', NULL, NULL)",
        (outbox.kind, outbox.kind),
    )

    outbox.drain()

    assert [(each.key, each.value, each.headers) for each in outbox.topics.read(outbox.topic)] == [
        (
            "заказ 7 ".encode(),
            b"{}",
            [("id", b"e-1"), ("type", "Bezahlt✓".encode()), ("empty", b""), ("tenant", 'æ"'.encode())],
        ),
        (b"8", None, [("id", b"e-2"), ("type", b"Gone")]),
    ]


def test_payloads_arrive_byte_for_byte(outbox):
    chance = random.Random(1)
    payloads = [b'{"b":1,"a":12345678901234567890.10}', b"\xff\xfe\x00\x80", b"", b"\xff" * 50, None]
    payloads += [chance.randbytes(size) for size in (1, 300, 70_000, *[990_000] * 8, 5)]
    for payload in payloads:
        outbox.insert("key", payload=payload)

    outbox.drain()

    assert [record.value for record in outbox.topics.read(outbox.topic)] == payloads


def test_rows_read_the_same_whether_their_neighbours_are_large_or_small(outbox):
    outbox.db.execute(
        "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload, headers, topic) VALUES"
        """ ('a', 'заказ ', '✓', x'ff0080', '{"k": "æ"}', 'own'), ('a', '2', 'Gone', NULL, NULL, NULL),"""
        " ('a', '3', 'Empty', '', NULL, NULL), ('a', '4', 'Large', REPEAT(x'fe', 900000), NULL, NULL)"
    )

    with Database.from_url(outbox.url).connect() as session:
        reader = RowReader(session)
        packed, unpacked = (reader.read([(1, 4)]) for _ in range(2))

    assert not reader._is_packed
    assert (unpacked.ids, unpacked.events) == (packed.ids, packed.events)


def test_page_stays_bounded_when_row_sizes_swing(outbox):
    sizes = [10] * 200 + [900_000] * 12 + [20_000] * 300 + [900_000] * 12 + [10] * 200
    for size in sizes:
        outbox.insert("key", payload=bytes(size))

    with Database.from_url(outbox.url).connect() as session:
        poller = Poller(session, OutboxPosition("token"), Activity("outbox", "name"))
        pages = [poller.poll().page for _ in range(60)]

    assert [len(payload) for page in pages for payload in page.events.payloads] == sizes
    assert max(page.size for page in pages) <= 2 * BATCH_BYTES


def test_event_larger_than_a_batch_arrives(db, kafka, topics, relay):
    outbox = Outbox(db, kafka.bootstrap, topics, relay, max_event_bytes=30_000_000)
    payloads = [b"small", random.Random(2).randbytes(5 * BATCH_BYTES), b"small"]
    for payload in payloads:
        outbox.insert("key", payload=payload)

    outbox.drain()

    assert [record.value for record in topics.read(outbox.topic)] == payloads


def test_payload_that_holds_the_separator_is_read_whole(outbox):
    with Database.from_url(outbox.url).connect() as session:
        reader = RowReader(session)
        payload = b"before" + reader._payload_packer.end + b"after"
        outbox.insert(1, 2, payload=payload)

        assert reader.read([(1, 2)]).events.payloads == [payload, payload]


@pytest.mark.parametrize("size", [990, 1016, 1020, 5000])
def test_rows_are_read_whole_through_a_proxy_that_drops_hints(outbox, monkeypatch, size):
    outbox.insert(1, payload=bytes(size))
    with Database.from_url(outbox.url).connect() as session:
        send = session.send
        monkeypatch.setattr(session, "send", lambda statement: send(statement.replace("/*+", "/*")))

        assert RowReader(session).read([(1, 1)]).events.payloads == [bytes(size)]


def test_template_and_own_topic_choose_where_events_go(outbox, name):
    outbox.db.execute_many(
        "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, topic) VALUES (%s, %s, 'E', %s)",
        [
            ("a", "1", None),
            ("b", "2", None),
            ("b", "3", f"{name}.a"),
            ("a", "4", None),
            ("a", "5", f"{name}-own"),
        ],
    )

    outbox.drain("--topic-template", name + ".{aggregate_type}")

    keys = {topic: [each.key for each in outbox.topics.read(topic)] for topic in outbox.topics.names(name)}
    del keys[outbox.position_topic]
    assert keys == {f"{name}.a": [b"1", b"3", b"4"], f"{name}.b": [b"2"], f"{name}-own": [b"5"]}


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_keys_land_where_other_clients_put_them(outbox, name, delivery):
    reference = outbox.topics.create(f"{name}-reference", partitions=5)
    outbox.topics.write(reference, [{"key": key.encode(), "value": b""} for key in texts(range(40))])
    outbox.insert(*range(40))

    outbox.drain("--partitions", "5", "--replication-factor", "1", "--delivery", delivery)

    def placement(topic):
        return [(record.partition, record.key) for record in outbox.topics.read(topic)]

    assert placement(outbox.topic) == placement(reference)
