"""The inbox lets each event id through once for each consumer."""

import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

from relay import inbox
from relay.outbox import InvalidEvent, InvalidTarget, NoTransaction
from tests.enqueue.apps import MYSQL_KINDS, open_app


@pytest.fixture(params=["pymysql", "sqlite"])
def connection(request, db):
    opened = db.connect(autocommit=False) if request.param == "pymysql" else sqlite3.connect(":memory:")
    inbox.create_table(opened)
    with closing(opened):
        yield opened


def test_id_is_new_once_for_each_consumer(connection):
    event_id = uuid.uuid4()

    assert inbox.claim(connection, "billing", event_id) is True
    connection.commit()
    assert inbox.claim(connection, "billing", str(event_id).encode()) is False
    assert inbox.claim(connection, "mail", event_id) is True


def test_claim_rolls_back_with_the_work(connection):
    assert inbox.claim(connection, "billing", "a")
    connection.rollback()

    assert inbox.claim(connection, "billing", "a")


def test_many_ids_keep_their_order_and_are_compared_exactly(connection):
    inbox.claim(connection, "billing", "a")
    many = [str(n) for n in range(500)]

    assert inbox.claim_many(connection, "billing", ["b", "a", "A", "a ", "b", *many]) == [
        "b",
        "A",
        "a ",
        *many,
    ]


def test_prune_forgets_only_old_ids(connection):
    inbox.claim_many(connection, "billing", ["old", "new"])
    connection.cursor().execute(
        "UPDATE _relay_inbox SET seen_at = '2020-01-01 00:00:00' WHERE event_id = 'old'"
    )

    inbox.prune(connection, "billing", timedelta(days=7))

    assert inbox.claim_many(connection, "billing", ["old", "new"]) == ["old"]


def test_rivals_get_each_id_once_between_them(db):
    inbox.create_table(db.connect())

    def claim(_):
        with db.engine.begin() as connection:
            return inbox.claim_many(connection, "billing", map(str, range(50)))

    with ThreadPoolExecutor(4) as pool:
        assert sorted(map(len, pool.map(claim, range(4)))) == [0, 0, 0, 50]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in MYSQL_KINDS),
        ("pymysql-raw", {"use_unicode": False}),
        ("mysqldb-raw", {"charset": "utf8mb3", "sql_mode": "ANSI"}),
    ],
)
def test_every_target_tells_new_ids_whatever_its_character_set(db, teardown, kind, options):
    app = teardown.enter_context(closing(open_app(db, kind, **options)))
    app.begin()
    app.call(inbox.create_table)
    app.commit()
    app.begin()

    assert app.call(inbox.claim_many, "счёт", ["a", "😀"]) == ["a", "😀"]
    assert app.call(inbox.claim_many, "счёт", ["a", "😀", "😁"]) == ["😁"]
    app.call(inbox.prune, "счёт", timedelta(days=-1))
    assert app.call(inbox.claim, "счёт", "a") is True


def test_claim_needs_a_transaction_and_an_id(db):
    with pytest.raises(NoTransaction):
        inbox.claim(db.connect(), "billing", "a")
    with pytest.raises(InvalidEvent):
        inbox.claim(db.connect(), "billing", None)


def test_inbox_of_a_later_release_is_refused(db):
    inbox.create_table(db.connect())
    db.execute("ALTER TABLE _relay_inbox COMMENT 'relay inbox, version 2'")
    connection = db.connect(autocommit=False)

    with pytest.raises(InvalidTarget, match="version 2, from a later release"):
        inbox.claim(connection, "billing", "a")
    with pytest.raises(InvalidTarget):
        inbox.prune(connection, "billing", timedelta(0))
