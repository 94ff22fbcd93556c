"""What the table itself promises to a writer in any language."""

from datetime import UTC, datetime, timedelta
from uuid import UUID

import pymysql
import pytest

from relay.outbox import migrate, names

GOOD = {"aggregate_type": "order", "aggregate_id": "1", "event_type": "Paid", "payload": b"{}"}
BAD = [
    *(
        ("aggregate_type", value, "is_legal_in_topic")
        for value in ("", "a b", "order\n", "é", "a/b", "\N{KELVIN SIGN}")
    ),
    *(("topic", value, "topic_is_legal") for value in ("", ".", "..", "a\n", "a ", "ü")),
    *((column, "", "not_empty") for column in ("event_id", "aggregate_id", "event_type")),
    *(
        ("headers", value, "are_strings")
        for value in ("[]", "null", '"a"', '{"a": 1}', '{"a": null}', '{"a": {}}')
    ),
    *(("headers", value, "not_id_or_type") for value in ('{"id": "x"}', '{"type": "x"}')),
    *(("topic", value, "not_reserved") for value in ("relay.status", "__consumer_offsets")),
    ("headers", '{"id\\u0000x": "x"}', "have_no_nul"),
    ("payload", b"x" * names.DEFAULT_MAX_EVENT_BYTES, "size_limit"),
]


def insert(db, **changes):
    row = GOOD | changes
    db.execute(f"INSERT INTO outbox ({', '.join(row)}) VALUES %s", (tuple(row.values()),))


@pytest.mark.parametrize("charset", ["utf8mb4", "latin1"])
def test_checks_refuse_what_kafka_would_whichever_client_made_the_table(db, charset):
    with db.connect(charset=charset, sql_mode="ANSI").cursor() as cursor:
        for statement in migrate.statements():
            cursor.execute(statement)
    db.execute("SET sql_mode = ''")

    for column, value, check in BAD:
        with pytest.raises(pymysql.Error, match=check):
            insert(db, **{column: value})
    insert(db, aggregate_type="Az09._-", topic="...", headers='{"ID": "é", "": ""}', payload=None)

    assert db.scalar("SELECT COUNT(*) FROM outbox") == 1


def test_four_columns_are_enough_and_the_time_is_utc(db):
    migrate.migrate(db.engine)
    db.execute("SET time_zone = '+09:00'")

    insert(db, aggregate_id="é ")

    [(event_id, created_at, size)] = db.query("SELECT event_id, created_at, size FROM outbox")
    assert str(UUID(event_id)) == event_id
    assert abs(created_at.replace(tzinfo=UTC) - datetime.now(UTC)) < timedelta(minutes=10)
    assert size == 36 + 5 + 3 + 4 + 2
    assert db.query("SELECT id FROM outbox WHERE aggregate_id IN ('é', 'É ', 'e ')") == []
