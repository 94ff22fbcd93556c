"""An event's aggregate type is the one that was enqueued, whatever its topic is called."""

import pytest

from relay import outbox
from relay.outbox.migrate import migrate

TYPES = ("--handler", "handlers:aggregate_types")


@pytest.fixture
def shop(sink, db, name):
    migrate(db.engine)
    sink.pattern = f"{name}.*"
    return sink


def enqueue(db, *events, **options):
    with db.engine.begin() as connection:
        for kind, key, payload in events:
            outbox.enqueue(connection, kind, key, "Changed", payload, **options)


def publish(shop, db):
    template = shop.name + ".{aggregate_type}"
    shop.relay.ok(
        "outbox", "--db", db.url, "--brokers", shop.brokers, "--topic-template", template, "--drain"
    )


def send_without_header(shop, topic, *keys):
    shop.topic = f"{shop.name}.{topic}"
    shop.send(*((key, "old") for key in keys))


def store_under_topic_name(shop, topic, *keys):
    shop.target.execute_many(
        "INSERT INTO latest (aggregate_type, aggregate_id, payload, kafka_offset, kafka_timestamp_ms, "
        "kafka_partition) VALUES (%s, %s, 'old', 0, 0, 0)",
        [(f"{shop.name}.{topic}", key) for key in keys],
    )


def latest(shop):
    return shop.target.query("SELECT aggregate_type, aggregate_id, payload FROM latest")


def test_template_and_own_topic_keep_the_type(shop, db, name):
    enqueue(db, ("order", 1, b"a"))
    enqueue(db, ("invoice", 1, b"b"), ("refund", 1, b"c"), topic=f"{name}.money")
    enqueue(db, ("order", 2, b"d"), headers={"relay.aggregate-type": "passed on"})
    publish(shop, db)

    shop.drain("--table", "latest")
    shop.drain(*TYPES)

    assert latest(shop) == [
        ("invoice", "1", b"b"),
        ("order", "1", b"a"),
        ("order", "2", b"d"),
        ("refund", "1", b"c"),
    ]
    assert sorted(shop.journal()) == ["invoice", "order", "order", "refund"]
    shop.url = db.url
    shop.pattern = f"{name}.order"
    assert "comes from" in shop.refusal("--table", "latest")


def test_outbox_table_of_cdc_keeps_the_type(shop, db, relay, name):
    cdc = ["cdc", "--db", db.url, "--brokers", shop.brokers, "--drain", "--outbox-table", "outbox"]
    cdc += ["--outbox-topic-template", name + ".{aggregate_type}"]
    relay.ok(*cdc)
    send_without_header(shop, "order", "1")
    enqueue(db, ("invoice", 2, b"a"), topic=f"{name}.money")
    relay.ok(*cdc)

    shop.drain("--table", "latest")

    assert latest(shop) == [("invoice", "2", b"a"), ("order", "1", b"old")]


@pytest.mark.slow
def test_records_and_rows_from_before_the_header_get_their_type(shop, db, name):
    shop.drain("--table", "latest")
    store_under_topic_name(shop, "order", "quiet", "changed", "deleted")
    send_without_header(shop, "order", "unread")
    enqueue(db, ("order", "changed", b"new"), ("order", "deleted", None))
    publish(shop, db)

    shop.drain("--table", "latest")
    shop.drain(*TYPES)

    assert latest(shop) == [
        ("order", "changed", b"new"),
        ("order", "quiet", b"old"),
        ("order", "unread", b"old"),
    ]
    assert shop.journal() == ["order"] * 3


def test_row_of_a_topic_that_no_template_explains_is_replaced_by_its_next_event(shop, db, name):
    shop.pattern = shop.topic = f"{name}-money"
    shop.send(("1", "old"), ("2", "old"), ("3", "old"))
    shop.drain("--table", "latest")
    shop.send(("4", "old"))
    enqueue(db, ("invoice", 1, b"new"), ("invoice", 2, None), ("invoice", 4, b"new"), topic=shop.topic)
    publish(shop, db)

    shop.drain("--table", "latest")

    assert latest(shop) == [("invoice", "1", b"new"), ("invoice", "4", b"new"), (shop.topic, "3", b"old")]


def test_given_template_also_serves_a_retried_letter(shop, name):
    send_without_header(shop, "order", "1")
    shop.target.execute("ALTER TABLE journal ADD CONSTRAINT closed CHECK (payload IS NULL)")
    shop.drain(*TYPES, "--topic-template", name + ".{aggregate_type}")
    shop.target.execute("ALTER TABLE journal DROP CHECK closed")

    assert shop.dead_letters("retry", "--all", *TYPES).code == 0

    assert shop.journal() == ["order"]
