"""What holds for every target, with its real driver."""

import sqlite3
from contextlib import closing

import pymysql.cursors
import pytest
import sqlalchemy as sa

from relay import outbox, testing
from relay.testing import StoredEvent
from tests.enqueue.apps import MYSQL_KINDS, AlchemyApp, AsyncApp, DjangoApp, DriverApp

EVERY_BYTE = bytes(range(256)) * 8
AWKWARD = "'); -- %s %(a)s :b ? \\ \0 \" 🛒 "


def keeps_what_commits_exactly(app):
    with pytest.raises(outbox.NoTransaction):
        app.call(outbox.enqueue, "order", "outside", "Paid", {})
    app.begin()
    app.call(outbox.enqueue, "order", "rolled back", "Paid", {})
    app.rollback()

    app.begin()
    first = app.call(
        outbox.enqueue, "order", AWKWARD, AWKWARD, EVERY_BYTE, headers={"é'": AWKWARD}, topic="t"
    )
    app.execute("SAVEPOINT mine")
    app.call(outbox.enqueue, "order", "undone", "Paid", {})
    app.execute("ROLLBACK TO SAVEPOINT mine")
    with pytest.raises(outbox.InvalidEvent, match="at most 1,000,000"):
        app.call(outbox.enqueue, "order", "large", "Paid", b"x" * 1_000_000)
    rest = app.call(
        outbox.enqueue_many,
        (outbox.Event("order", 7, "Gone", value) for value in (None, b"", EVERY_BYTE[:128])),
    )
    assert app.call(outbox.enqueue_many, []) == []
    app.commit()

    return [
        StoredEvent(first, "order", AWKWARD, AWKWARD, EVERY_BYTE, {"é'": AWKWARD}, "t"),
        StoredEvent(rest[0], "order", "7", "Gone", None, {}, None),
        StoredEvent(rest[1], "order", "7", "Gone", b"", {}, None),
        StoredEvent(rest[2], "order", "7", "Gone", EVERY_BYTE[:128], {}, None),
    ]


@pytest.mark.parametrize("kind", MYSQL_KINDS)
def test_mysql_keeps_exactly_what_commits(db, make_app, kind):
    app = make_app(kind)

    expected = keeps_what_commits_exactly(app)

    assert testing.events(db.engine) == app.call(testing.events) == expected


SQLITE_APPS = {
    "session": lambda path: AlchemyApp(f"sqlite:///{path}", "session"),
    "async": lambda path: AsyncApp(f"sqlite+aiosqlite:///{path}", "session"),
    "django": lambda path: DjangoApp({"ENGINE": "django.db.backends.sqlite3", "NAME": path}),
    "raw": lambda path: DriverApp(sqlite3.connect(path, isolation_level=None)),
}


@pytest.mark.parametrize("kind", SQLITE_APPS)
def test_sqlite_behaves_as_mysql_does(tmp_path, kind):
    with closing(SQLITE_APPS[kind](tmp_path / "app.db")) as app:
        app.begin()
        with pytest.raises(outbox.InvalidTarget, match="create_tables"):
            app.call(outbox.enqueue, "order", 1, "Paid", {})
        app.call(testing.create_tables)
        app.commit()

        expected = keeps_what_commits_exactly(app)

        assert app.call(testing.events) == expected


@pytest.mark.parametrize("kind", ["pymysql-session", "asyncmy-session", "django", "mysqldb-raw"])
def test_missing_table_names_the_command(db, make_app, kind):
    db.execute("DROP TABLE outbox")
    app = make_app(kind)
    app.begin()

    with pytest.raises(outbox.InvalidTarget, match="relay migrate"):
        app.call(outbox.enqueue, "order", 1, "Paid", "x" * 5000)


@pytest.mark.parametrize(
    "kind", ["pymysql-session", "mysqldb-connection", "asyncmy-session", "aiomysql-session"]
)
def test_begin_on_an_autocommit_engine_is_no_transaction(db, make_app, kind):
    app = make_app(kind, isolation_level="AUTOCOMMIT")
    app.begin()

    with pytest.raises(outbox.NoTransaction, match="AUTOCOMMIT"):
        app.call(outbox.enqueue, "order", 1, "Paid", {})

    assert testing.events(db.engine) == []


@pytest.mark.parametrize("kind", ["pymysql-raw", "mysqldb-raw"])
def test_driver_without_autocommit_needs_no_begin(db, make_app, kind):
    app = make_app(kind, autocommit=False)

    app.call(outbox.enqueue, "order", 1, "Paid", {})
    testing.assert_not_enqueued(db.engine)
    app.commit()

    testing.assert_enqueued(db.engine, "Paid")


@pytest.mark.parametrize("kind", ["pymysql-raw", "mysqldb-raw"])
def test_transaction_that_the_server_ended_is_not_taken_for_open(db, make_app, kind):
    app = make_app(kind)
    app.begin()
    # Like a deadlock, this ends the transaction, and its error tells the driver nothing of that.
    with pytest.raises(Exception, match="already exists"):
        app.execute("CREATE TABLE outbox (id INT)")

    with pytest.raises(outbox.NoTransaction):
        app.call(outbox.enqueue, "order", 1, "Paid", {})


@pytest.mark.parametrize("payload", [EVERY_BYTE, EVERY_BYTE[:128]], ids=["binary", "ascii"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("pymysql-raw", {"cursorclass": pymysql.cursors.SSDictCursor}),
        ("mysqldb-raw", {"binary_prefix": True}),
    ],
)
def test_connections_own_settings_do_not_change_the_event(db, make_app, kind, options, payload):
    app = make_app(
        kind,
        **options,
        charset="latin1",
        sql_mode="NO_BACKSLASH_ESCAPES,ANSI_QUOTES",
    )
    app.begin()
    app.call(outbox.enqueue, "order", "🛒\\'", "Paid", payload, headers={"a": 'é\\"'})
    app.commit()

    testing.assert_enqueued(db.engine, aggregate_id="🛒\\'", payload=payload, headers={"a": 'é\\"'})


def test_drivers_own_errors_reach_the_caller(db, make_app):
    app = make_app("pymysql-session")
    app.execute("SET lock_wait_timeout = 1")
    db.execute("LOCK TABLES outbox WRITE")

    with pytest.raises(sa.exc.OperationalError, match="1205"):
        app.call(outbox.enqueue, "order", 1, "Paid", {})


def test_what_holds_no_transaction_is_refused(db):
    for target in (db.engine, db.connect().cursor(), None, "default"):
        with pytest.raises(outbox.InvalidTarget, match="Pass what holds your transaction"):
            outbox.enqueue(target, "order", 1, "Paid", {})
