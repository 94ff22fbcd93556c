import re
import sys

import pytest

PROGRAM = """
import sqlite3, sys
from relay import outbox

connection = sqlite3.connect(":memory:")
columns = "event_id, aggregate_type, aggregate_id, event_type, payload, headers, topic"
connection.execute(f"CREATE TABLE outbox ({columns})")
outbox.enqueue(connection, "order", 1, "Paid", {})
print(*{name.partition(".")[0] for name in sys.modules})
"""
HEAVY = {
    "confluent_kafka",
    "kafka",
    "sqlalchemy",
    "alembic",
    "django",
    "pydantic",
    "opentelemetry",
    "pymysql",
}


def test_helper_loads_no_library_that_its_target_does_not_need(relay):
    loaded = set(relay.spawn(sys.executable, "-c", PROGRAM).wait().stdout.split())

    assert "relay" in loaded
    assert loaded & HEAVY == set()


HOOK_PROGRAM = """
{start}
import sqlalchemy as sa
from sqlalchemy import orm
from relay import outbox, testing

class Order(orm.declarative_base()):
    __tablename__ = "orders"
    id = sa.Column(sa.Integer, primary_key=True)

engine = sa.create_engine("sqlite://")
Order.metadata.create_all(engine)
testing.create_tables(engine)
sessions = orm.sessionmaker(engine)
sa.event.listen(sessions, "before_flush", lambda s, *_: outbox.enqueue(s, "order", 1, "Made", None))
try:
    with sessions.begin() as session:
        session.add(Order())
except outbox.InvalidTarget as refusal:
    print(refusal)
print(len(testing.events(engine)), "stored")
"""


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("import sqlalchemy.orm", r"1 stored"),
        ("from relay import outbox; outbox.enable_flush_hooks()", r"1 stored"),
        ("from relay import outbox", r".*Call outbox\.enable_flush_hooks\(\).*\n0 stored"),
    ],
)
def test_first_enqueue_from_a_flush_hook_works_or_names_the_missing_step(relay, start, expected):
    output = relay.spawn(sys.executable, "-c", HOOK_PROGRAM.format(start=start)).wait().stdout

    assert re.fullmatch(expected, output.strip())
