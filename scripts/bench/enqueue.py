"""`enqueue` beside the INSERT that an application would write by hand, on each kind of target."""

import asyncio
import importlib
import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from statistics import median
from typing import Any

import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from relay import outbox, testing
from scripts.bench import events
from scripts.bench.arena import Arena
from scripts.bench.figures import Figure, Sample, require

PAYLOAD = {"customer": "c" * 32, "status": "paid", "total": 1250, "items": [{"sku": "A-17", "count": 2}] * 4}
EVENT = ("order", "17", "OrderPaid", PAYLOAD)
INSERT = f"INSERT INTO outbox ({events.OUR_COLUMNS}) VALUES (%s, %s, %s, %s, %s)"
NAMED_INSERT = sqlalchemy.text(INSERT % (":a", ":b", ":c", ":d", ":e"))

# Runs one whole transaction, with the helper or without.
Transaction = Callable[[bool], None]


def _values() -> tuple[str, ...]:
    return (str(uuid.uuid4()), "order", "17", "OrderPaid", json.dumps(PAYLOAD))


def _write(target: Any, helper: bool) -> Any:
    if helper:
        return outbox.enqueue(target, *EVENT)
    if hasattr(target, "cursor"):
        with target.cursor() as cursor:
            return cursor.execute(INSERT, _values())
    return target.execute(NAMED_INSERT, dict(zip("abcde", _values(), strict=True)))


def _within(begin: Callable[[], Any], target: Any) -> Transaction:
    def transaction(helper: bool) -> None:
        with begin():
            _write(target, helper)

    return transaction


def _committing(connection: Any) -> Transaction:
    def transaction(helper: bool) -> None:
        _write(connection, helper)
        connection.commit()

    return transaction


def _asynchronous(url: str, exits: ExitStack) -> Iterator[tuple[str, Transaction]]:
    runner = exits.enter_context(asyncio.Runner())
    engine = create_async_engine(url.replace("pymysql", "asyncmy", 1))
    exits.callback(lambda: runner.run(engine.dispose()))

    run = runner.get_loop().run_until_complete

    async def in_session(helper: bool) -> None:
        async with AsyncSession(engine) as session, session.begin():
            await _write(session, helper)

    async def in_scoped_session(helper: bool) -> None:
        async with scoped.begin():
            await _write(scoped, helper)

    async def on_connection(helper: bool) -> None:
        async with engine.begin() as connection:
            await _write(connection, helper)

    scoped = async_scoped_session(async_sessionmaker(engine), scopefunc=lambda: 0)
    yield "SQLAlchemy `AsyncSession`", lambda helper: run(in_session(helper))
    yield "SQLAlchemy `async_scoped_session`", lambda helper: run(in_scoped_session(helper))
    yield "SQLAlchemy `AsyncConnection`", lambda helper: run(on_connection(helper))


def _targets(arena: Arena, database: str, exits: ExitStack) -> Iterator[tuple[str, Transaction]]:
    mysql = arena.mysql
    engine = sqlalchemy.create_engine(mysql.url(database))
    exits.callback(engine.dispose)
    session = exits.enter_context(Session(engine))
    yield "SQLAlchemy `Session`", _within(session.begin, session)
    scoped = scoped_session(sessionmaker(engine))
    exits.callback(scoped.remove)
    yield "SQLAlchemy `scoped_session`", _within(scoped.begin, scoped)
    connection = exits.enter_context(engine.connect())
    yield "SQLAlchemy `Connection`", _within(connection.begin, connection)
    yield from _asynchronous(mysql.url(database), exits)
    yield "PyMySQL", _committing(exits.enter_context(mysql.connect(database, autocommit=False)))

    login = {"host": mysql.host, "port": mysql.port, "user": mysql.user, "password": mysql.password}
    mysqlclient = importlib.import_module("MySQLdb").connect(database=database, **login)
    yield "mysqlclient", _committing(exits.enter_context(closing(mysqlclient)))
    settings = {"ENGINE": "django.db.backends.mysql", "NAME": database}
    settings |= {key.upper(): str(value) for key, value in login.items()}
    importlib.import_module("django.conf").settings.configure(DATABASES={"default": settings})
    importlib.import_module("django").setup()
    django = importlib.import_module("django.db")
    exits.callback(django.connection.close)
    yield "Django", _within(django.transaction.atomic, django.connection)


def _microseconds(transaction: Transaction, count: int) -> tuple[Sample, Sample]:
    """The median transaction, with the helper and by hand, taking turns."""
    times: dict[bool, list[float]] = {True: [], False: []}
    for _ in range(count):
        for helper, taken in times.items():
            started = time.perf_counter()
            transaction(helper)
            taken.append((time.perf_counter() - started) * 1e6)
    return Sample(median(times[True])), Sample(median(times[False]))


def _figure(arena: Arena, title: str, transaction: Transaction, count: int) -> Figure:
    ours, theirs = zip(*(_microseconds(transaction, count) for _ in range(arena.repeats)), strict=True)
    least_lead = 1 / 1.25 if title.startswith("SQLAlchemy") else None
    return Figure(title, "µs", count, list(ours), "By hand", list(theirs), least_lead)


def _on_sqlite(arena: Arena, count: int) -> Figure:
    engine = sqlalchemy.create_engine("sqlite://")
    testing.create_tables(engine)
    with Session(engine) as session:
        figure = _figure(arena, "SQLite in memory, `Session`", _within(session.begin, session), count)
        stored = session.scalar(sqlalchemy.text("SELECT COUNT(*) FROM outbox"))
    require(stored == 2 * count * arena.repeats, f"Only {stored} events were stored.")
    return figure


def scenario(arena: Arena) -> list[Figure]:
    count = max(100, min(1000, arena.rows // 500))
    with arena.scratch() as name, ExitStack() as exits:
        events.create_tables(arena, name)
        figures = [_figure(arena, *target, count) for target in _targets(arena, name, exits)]
        [(stored,)] = arena.mysql.query(f"SELECT COUNT(*) FROM {name}.outbox")
        require(stored == 2 * count * arena.repeats * len(figures), f"Only {stored} events were stored.")
    return [*figures, _on_sqlite(arena, count)]
