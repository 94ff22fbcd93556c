"""Handlers that the tests give to real sinks."""

import os
import signal
from pathlib import Path

from sqlalchemy import text
from sqlalchemy.orm import Session

from relay import inbox
from relay.sink import BadRecord, Retry

JOURNAL = ("--handler", "handlers:journal")

_INSERT = text("INSERT INTO journal (aggregate, payload) VALUES (:aggregate, :payload)")
_ERRORS = {"bad": BadRecord("It is refused."), "retry": Retry("Not yet."), "bug": KeyError("total")}


def _row(event):
    return {"aggregate": event.aggregate_id, "payload": event.payload.decode()}


def journal(events, connection):
    """Anything applied twice shows. It writes first, and then fails as it is told to."""
    connection.execute(_INSERT, [_row(event) for event in events])
    faults = dict(connection.execute(text("SELECT payload, kind FROM faults")).all())
    for event in events:
        kind = faults.get(event.payload.decode())
        if kind in _ERRORS:
            raise _ERRORS[kind]
        if kind == "commit":
            connection.commit()
        if kind == "ddl":
            connection.execute(text("CREATE TABLE extra (id INT PRIMARY KEY)"))
        if kind == "pause" and (mark := os.environ.get("PAUSE_MARK")) and not Path(mark).exists():
            Path(mark).touch()
            os.kill(os.getpid(), signal.SIGSTOP)


def once(events, connection):
    with Session(connection) as session, session.begin():
        for event in events:
            if inbox.claim(session, "journal", event.id):
                total = str(event.json()["total"])
                session.execute(_INSERT, {"aggregate": event.type, "payload": total})


def count(events, connection):
    connection.execute(_INSERT, {"aggregate": "batch", "payload": len(events)})


async def asynchronous(events, connection):
    pass


def one_parameter(events):
    pass


def aggregate_types(events, connection):
    connection.execute(_INSERT, [{"aggregate": e.aggregate_id, "payload": e.aggregate_type} for e in events])


def ignore(events, connection):
    pass
