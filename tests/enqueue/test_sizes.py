import random

import pytest

from relay import outbox
from relay.outbox import migrate, names
from relay.outbox.event import to_row
from tests.enqueue.apps import DriverApp


def test_helper_counts_the_bytes_that_the_table_counts(db):
    chance = random.Random(1)
    alphabet = [*map(chr, range(1, 128)), "é", "\u2028", "🛒"]

    def text():
        return "".join(chance.choices(alphabet, k=chance.randint(3, 30)))

    calls = [
        (
            "order",
            text(),
            text(),
            text(),
            {text(): text() + "\0" for _ in range(n % 4)},
            "t" * (n % 2) or None,
        )
        for n in range(200)
    ]

    with db.engine.begin() as connection:
        outbox.enqueue_many(connection, [outbox.Event(*c[:4], headers=c[4], topic=c[5]) for c in calls])

    assert db.column("SELECT size FROM outbox ORDER BY id") == [to_row(*call, None).size for call in calls]


def test_limit_is_exact_and_a_running_application_follows_its_changes(db, make_app):
    app = make_app("pymysql-session")

    def enqueue(size):
        with app.target.begin():
            app.call(outbox.enqueue, "a", "b", "c", b"x" * (size - 39))

    for limit in (names.DEFAULT_MAX_EVENT_BYTES, 1_500_000, 2000):
        migrate.migrate(db.engine, max_event_bytes=limit)
        with pytest.raises(outbox.InvalidEvent, match=f"has {limit + 1:,} bytes.*at most {limit:,}"):
            enqueue(limit + 1)
        enqueue(limit)

    assert db.column("SELECT size FROM outbox ORDER BY id") == [1_000_000, 1_500_000, 2000]


def test_application_needs_only_the_right_to_insert(db, make_app):
    db.url = db.user("INSERT ON outbox")
    app = make_app("pymysql-session")

    with app.target.begin():
        app.call(outbox.enqueue, "a", "b", "c", "x" * 5000)
        with pytest.raises(outbox.InvalidEvent, match="at most 1,000,000"):
            app.call(outbox.enqueue, "a", "b", "c", "x" * 1_000_000)

    assert db.column("SELECT LENGTH(payload) FROM outbox") == [5000]


def test_many_events_take_few_statements_and_keep_their_order(db, make_app):
    app = make_app("pymysql-raw")
    app.begin()

    ids = app.call(outbox.enqueue_many, (outbox.Event("order", n, "Made", {"n": n}) for n in range(4500)))
    app.commit()

    stored = db.query("SELECT event_id, aggregate_id FROM outbox ORDER BY id")
    assert stored == [(event_id, str(n)) for n, event_id in enumerate(ids)]
    with app.target.cursor() as cursor:
        cursor.execute("SHOW SESSION STATUS LIKE 'Com_insert'")
        assert cursor.fetchone()[1] == "5"


def test_no_statement_exceeds_the_servers_packet_size(own_mysql, make_db):
    server = own_mysql()
    db = make_db(server=server)
    migrate.migrate(db.engine)
    server.query("SET GLOBAL max_allowed_packet = 65536")
    app = DriverApp(db.connect(autocommit=False))

    app.call(
        outbox.enqueue_many, [outbox.Event("a", "'" * 255, "c", b"\0" * n) for n in range(0, 32000, 500)]
    )
    with pytest.raises(outbox.InvalidEvent, match="max_allowed_packet of 65,536"):
        app.call(outbox.enqueue, "a", "b", "c", b"x" * 40_000)
    app.commit()

    assert db.column("SELECT LENGTH(payload) FROM outbox ORDER BY id") == list(range(0, 32000, 500))
