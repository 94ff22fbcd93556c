from uuid import uuid4

from relay.outbox.migrate import migrate
from tests.support.advice import paste_sql

ROUTE = ("--outbox-table", "outbox")
EVENT = "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload, headers, topic) VALUES %s"
THEIR_TABLE = (
    "CREATE TABLE outbox (id {} PRIMARY KEY, aggregatetype VARCHAR(255), aggregateid VARCHAR(255),"
    " type VARCHAR(255), payload JSON)"
)


def seen(capture, topic):
    return [(record.key, record.value, record.headers) for record in capture.topics.read(topic)]


def test_records_equal_those_of_the_polling_relay(capture, name):
    db = capture.db
    migrate(db.engine)
    capture.drain(*ROUTE)
    for event in [
        (name, "Zoë", "Paid", b'{"b":1,"a":12345678901234567890.10}', '{"zone": "é", "a": ""}', None),
        (name, "2", "Raw", bytes(range(256)), None, None),
        (name, "3", "Gone", None, None, None),
        ("other", "4", "Empty", b"", "{}", f"outbox.event.{name}"),
    ]:
        db.execute(EVENT, (event,))

    capture.drain(*ROUTE)
    capture.relay.ok(*capture.command("outbox", "--drain", "--retention", "0"))

    records = seen(capture, f"outbox.event.{name}")
    assert len(records) == 8
    assert records[:4] == records[4:]
    # From here on both would publish each event.
    paste_sql(db, capture.stops(*ROUTE))
    db.execute(EVENT, ((name, "5", "Paid", b"", None, None),))
    capture.drain(*ROUTE)
    assert [key for key, _, _ in seen(capture, f"outbox.event.{name}")[8:]] == [b"5"]


def test_debeziums_layout_with_rows_deleted_at_once_and_a_bad_event(capture, name):
    db, ids = capture.db, [uuid4() for _ in range(3)]
    db.execute(THEIR_TABLE.format("BINARY(16)"))
    options = (*ROUTE, "--outbox-topic-template", name + ".{aggregate_type}", "--exclude-table", "*")
    capture.drain(*options)
    for event_id, kind in zip(ids, ["order", "no spaces", "order"], strict=True):
        db.execute("BEGIN")
        db.execute("INSERT INTO outbox VALUES (%s, %s, '7', 'Paid', '{\"a\":1}')", (event_id.bytes, kind))
        db.execute_all("UPDATE outbox SET type = 'x'", "DELETE FROM outbox", "COMMIT")

    message = capture.stops(*options)
    assert str(ids[1]) in message
    capture.skip_as_told(message)
    capture.drain(*options)

    assert seen(capture, f"{name}.order") == [
        (
            b"7",
            b'{"a": 1}',
            [("id", str(each).encode()), ("type", b"Paid"), ("relay.aggregate-type", b"order")],
        )
        for each in ids[::2]
    ]
    assert capture.topics.names(capture.topic("")) == []


def test_wrong_table_is_pointed_out_at_the_start(capture):
    assert "is not an outbox table" in capture.stops("--outbox-table", "t")
    assert "--outbox-table outbx matches no table" in capture.drain("--outbox-table", "outbx").stderr
