"""Has the first release write the golden files. The file's name keeps it out of the suites."""

import json

import pytest

from scripts import release
from tests.upgrade import golden_files

pytestmark = pytest.mark.timeout(900)

ENQUEUE = """
import sys, sqlalchemy
from relay import outbox

url, kind = sys.argv[1:]
with sqlalchemy.create_engine(url).begin() as connection:
    for label in ("a1", "b1", "c1"):
        outbox.enqueue(connection, kind, label[0], "Happened", {"label": label}, headers={"shop": "Zoë"})
    outbox.enqueue(connection, kind, "x", "Happened", {"label": "x1"}, topic=f"tiny.{kind}")
"""


def last_position(pipeline, relay_name):
    return json.loads(pipeline.topics.read(f"relay.{relay_name}.position")[-1].value)["position"]


def test_record_events(events):
    events.program = release.install(release.FIRST_RELEASE)
    events.install()
    events.views.execute("INSERT INTO refused VALUES ('b2')")
    assert (
        events.relay.spawn(events.program.with_name("python"), "-c", ENQUEUE, events.app.url, events.name)
        .wait()
        .code
        == 0
    )

    # An event that is set aside.
    events.topics.create(f"tiny.{events.name}", config={"max.message.bytes": "80"})
    assert events.run(*events.outbox, "--drain").code == 1
    events.ok("set-aside", "--db", events.app.url, "--id", 4)
    events.topics.delete(f"tiny.{events.name}")

    # Two open gaps, a dead letter, and an event that waits behind it.
    late, never = (events.app.connect(autocommit=False) for _ in range(2))
    events.insert("d1", late)
    events.insert("b2")
    events.insert("n1", never)
    events.insert("b3")
    events.drain(events.outbox)
    events.drain(events.table_sink, events.handler_sink)

    # An event that no sink has read, and one that is not published.
    events.insert("a2")
    events.drain(events.outbox)
    late.commit()
    never.rollback()
    events.insert("a3")
    assert last_position(events, f"outbox-{events.app.name}")["gaps"] == [[4, 5], [7, 7]]

    # A replay that has only begun.
    replay = events.start(*events.replay, "--delay", "1h")
    events.topics.wait_for(events.copy, 1)
    replay.stop()

    golden_files.save(events, "events.json")


def test_record_changes(changes):
    changes.program = release.install(release.FIRST_RELEASE)
    shop, mirror = changes.shop, changes.mirror
    shop.execute_all(
        "CREATE TABLE customers (code VARCHAR(20) PRIMARY KEY, name VARCHAR(40), password VARCHAR(40), "
        "credit DECIMAL(8, 2), born DATE, seen DATETIME(6), kind ENUM('shop', 'person'), photo BLOB)",
        "INSERT INTO customers VALUES "
        "('ann', 'Ann', 'hunter2', 12.50, '1990-02-03', '2024-05-01 10:00:00.123456', 'person', x'00ff80'), "
        "('bob', 'Bob', 'hunter2', NULL, NULL, NULL, NULL, NULL), "
        "('zoë', 'Zoë', 'hunter2', -1, '2000-01-01', '2024-05-02', 'shop', '')",
        "CREATE TABLE documents (id INT PRIMARY KEY, body JSON)",
        """INSERT INTO documents VALUES (1, '{"tags": ["a", 1, 2.5, null]}')""",
        "CREATE TABLE drafts (id INT PRIMARY KEY)",
        "INSERT INTO drafts VALUES (1)",
        "CREATE TABLE stock (id INT PRIMARY KEY)",
    )
    shop.execute_many("INSERT INTO stock VALUES (%s)", [[n] for n in range(1, 301)])
    without_stock = (*changes.cdc, "--exclude-table", "stock")
    changes.drain(without_stock)
    changes.drain(changes.sink)

    # An added column, a dropped table, a delete and a dead letter.
    mirror.execute("ALTER TABLE customers ADD CONSTRAINT refusal CHECK (name <> 'Refused')")
    shop.execute_all(
        "ALTER TABLE customers ADD COLUMN points INT NOT NULL DEFAULT 7",
        "DROP TABLE drafts",
        "DELETE FROM customers WHERE code = 'bob'",
        "INSERT INTO customers (code, name) VALUES ('ray', 'Refused')",
    )
    changes.drain(without_stock)

    # A half-done snapshot, in the topic and in the mirror's shadow table.
    cdc = changes.start(*changes.cdc, "--chunk-rows", 1)
    changes.topics.wait_for(changes.topic("stock"), 1)
    cdc.stop()
    changes.drain(changes.sink)
    mirror.execute("ALTER TABLE customers DROP CHECK refusal")

    # A change that the sink has not read.
    shop.execute("UPDATE customers SET credit = 99 WHERE code = 'ann'")
    published = len(changes.topics.read(changes.topic("customers")))
    cdc = changes.start(*changes.cdc, "--chunk-rows", 1)
    changes.topics.wait_for(changes.topic("customers"), published + 1)
    cdc.stop()
    assert list(last_position(changes, changes.relay_name)["cursors"]) == [changes.topic("stock")]

    golden_files.save(changes, "changes.json")
