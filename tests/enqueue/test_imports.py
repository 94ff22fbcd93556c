import sys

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
