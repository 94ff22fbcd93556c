"""A sink handler that is not idempotent, so that a repeat leaves a trace."""

from sqlalchemy import text

INSERT = text("INSERT INTO applied (account, version, note) VALUES (:account, :version, :note)")


def record(events, connection):
    connection.execute(INSERT, [event.json() for event in events])
