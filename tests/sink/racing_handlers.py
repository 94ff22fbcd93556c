"""Handlers that meet a rival transaction."""

from sqlalchemy import text


def nested(events, connection):
    with connection.begin_nested():
        for row in (1, 2):
            connection.execute(text("UPDATE totals SET n = n + 1 WHERE id = :id"), {"id": row})


def get_or_create(events, connection):
    if connection.scalar(text("SELECT n FROM totals WHERE id = 1")) is None:
        connection.execute(text("INSERT INTO totals VALUES (1, 0)"))
    connection.execute(text("UPDATE totals SET n = n + 1 WHERE id = 1"))
