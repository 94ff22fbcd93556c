"""Flushes, hooks, savepoints and binds of a SQLAlchemy session."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import sqlalchemy as sa
from flask import Flask
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy.ext.horizontal_shard import ShardedSession
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from relay import outbox, testing
from relay.outbox import table
from tests.support.waiting import wait_until

outbox.enable_flush_hooks()


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(default=0)


@pytest.fixture
def session(db):
    Base.metadata.create_all(db.engine)
    with Session(db.engine) as session:
        yield session


@pytest.fixture
def inserts(db):
    """The tables that were inserted into, in order."""
    tables = []

    @sa.event.listens_for(db.engine, "before_cursor_execute")
    def note(connection, cursor, statement, *_):
        if statement.startswith("INSERT"):
            tables.append(statement.split()[2])

    return tables


def committed(db):
    return db.column("SELECT event_type FROM outbox ORDER BY id")


def test_writer_that_waits_for_the_aggregate_takes_its_id_afterwards(db, session):
    db.execute("INSERT INTO orders VALUES (1, 0)")

    def second_writer():
        with Session(db.engine) as other, other.begin():
            other.get(Order, 1).version = 2
            outbox.enqueue(other, "order", 1, "Second", {})

    session.get(Order, 1).version = 1
    session.flush()
    with ThreadPoolExecutor() as pool:
        second = pool.submit(second_writer)
        waiting = "SELECT 1 FROM information_schema.processlist WHERE db = %s AND info LIKE 'UPDATE%%'"
        wait_until(lambda: db.query(waiting, (db.name,)))
        outbox.enqueue(session, "order", 1, "First", {})
        session.commit()
        second.result()

    assert committed(db) == ["First", "Second"]


def test_refusals_come_before_the_flush(session, inserts):
    order = Order()
    session.add(order)

    with pytest.raises(outbox.InvalidEvent, match=r"session\.flush"):
        outbox.enqueue(session, "order", order.id, "Made", {})
    for payload in ({"a": float("nan")}, b"x" * 2_000_000):
        with pytest.raises(outbox.InvalidEvent):
            outbox.enqueue(session, "order", 1, "Made", payload)

    assert inserts == []


def test_payload_is_what_it_was_at_the_call(db, session):
    payload = {"n": 1}
    sa.event.listen(session, "before_flush", lambda *_: payload.update(n=2))
    session.add(Order())

    outbox.enqueue(session, "order", 1, "Made", payload)
    session.commit()

    testing.assert_enqueued(db.engine, payload={"n": 1})


def test_event_goes_with_its_savepoint(db, session):
    with session.begin():
        outbox.enqueue(session, "order", 1, "Before", {})
        with session.begin_nested() as savepoint:
            outbox.enqueue(session, "order", 1, "Undone", {})
            savepoint.rollback()
        with session.begin_nested():
            outbox.enqueue(session, "order", 1, "Kept", {})

    assert committed(db) == ["Before", "Kept"]


def test_event_from_any_hook_is_written_once_after_the_change(db, session, inserts):
    hooks = ["before_commit", "before_flush", "after_flush", "after_flush_postexec"]
    for hook in hooks:
        sa.event.listen(session, hook, lambda s, *_, hook=hook: outbox.enqueue(s, "order", 1, hook, {}))

    session.add(Order())
    session.commit()

    assert inserts == ["orders"] + ["outbox"] * 4
    assert committed(db) == [*hooks[1:], "before_commit"]


def test_event_from_a_mapper_hook_follows_the_whole_flush(db, session, inserts):
    def announce(mapper, connection, order):
        outbox.enqueue(session, "order", order.id, "Made", {})

    sa.event.listen(Order, "before_insert", announce)
    try:
        session.add(Order(id=5))
        session.commit()
    finally:
        sa.event.remove(Order, "before_insert", announce)

    assert inserts == ["orders", "outbox"]
    testing.assert_enqueued(db.engine, aggregate_id=5)


def reject_every_change(session):
    @sa.event.listens_for(session, "before_flush")
    def reject(session, *_):
        outbox.enqueue(session, "order", 1, "Rejected", {})
        session.expunge_all()


@pytest.mark.parametrize("twophase", [False, True])
def test_held_event_is_written_when_the_commits_flush_has_nothing_else_to_do(db, twophase):
    with Session(db.engine, twophase=twophase) as session:
        reject_every_change(session)
        for _ in range(2):
            session.add(Order())
            session.commit()

    assert committed(db) == ["Rejected"] * 2


def test_held_event_is_written_when_a_savepoint_or_an_enqueue_flushes_nothing(db, session):
    reject_every_change(session)

    with session.begin_nested():
        session.add(Order())
    session.add(Order())
    outbox.enqueue(session, "order", 1, "Direct", {})
    session.commit()

    assert committed(db) == ["Rejected", "Rejected", "Direct"]


def announce_and_fail_order_1(session, hook, fault):
    @sa.event.listens_for(session, hook)
    def announce(session, *_):
        [order] = session.new
        outbox.enqueue(session, "order", order.id, f"Made{order.id}", {})
        if order.id == 1 and fault == "in a hook":
            raise LookupError


@pytest.mark.parametrize("hook", ["before_flush", "after_flush"])
@pytest.mark.parametrize("fault", ["in a hook", "in the database"])
@pytest.mark.parametrize("begin", ["begin", "begin_nested"])
def test_held_event_ends_with_a_flush_that_fails(db, session, hook, fault, begin):
    if fault == "in the database":
        db.execute("INSERT INTO orders VALUES (1, 0)")
    announce_and_fail_order_1(session, hook, fault)

    with pytest.raises((LookupError, sa.exc.IntegrityError)), getattr(session, begin)():
        session.add(Order(id=1))
    session.add(Order(id=2))
    session.commit()

    assert committed(db) == ["Made2"]


@pytest.mark.parametrize("outcome", ["a hook raised", "nothing to write"])
@pytest.mark.parametrize("next_step", ["commit", "flush", "enqueue", "commit of the connection"])
def test_flush_whose_outcome_is_unknown_stops_the_transaction(db, session, outcome, next_step):
    session.execute(sa.text("INSERT INTO orders VALUES (9, 0)"))
    session.add(Order(id=1))
    if outcome == "a hook raised":
        announce_and_fail_order_1(session, "before_flush", "in a hook")
    else:
        reject_every_change(session)
    with suppress(LookupError):
        session.flush()
    session.expunge_all()
    steps = {
        "commit": session.commit,
        "flush": lambda: (session.add(Order(id=2)), session.flush()),
        "enqueue": lambda: outbox.enqueue(session, "order", 2, "Later", {}),
        "commit of the connection": session.connection().commit,
    }

    with pytest.raises(outbox.InvalidTarget, match="Roll back"):
        steps[next_step]()
    session.close()
    with session.begin():
        outbox.enqueue(session, "order", 3, "Fresh", {})

    assert (committed(db), db.column("SELECT id FROM orders")) == (["Fresh"], [])


def test_change_is_not_kept_when_its_held_event_cannot_be_inserted(db, session):
    db.execute("DROP TABLE outbox")
    reject_every_change(session)
    session.execute(sa.text("INSERT INTO orders VALUES (9, 0)"))
    session.add(Order())

    with pytest.raises(outbox.InvalidTarget, match="no outbox"):
        session.commit()
    session.close()
    with session.begin():
        session.execute(sa.text("INSERT INTO orders VALUES (10, 0)"))

    assert db.column("SELECT id FROM orders") == [10]


def test_hook_may_use_a_savepoint_while_its_event_is_held(db, session, inserts):
    @sa.event.listens_for(session, "before_flush")
    def announce(session, *_):
        with session.begin_nested():
            outbox.enqueue(session, "order", 1, "Made", {})

    session.add(Order())
    session.commit()

    assert (inserts, committed(db)) == (["orders", "outbox"], ["Made"])


def test_hook_that_flushes_gets_sqlalchemys_own_error(session):
    sa.event.listen(session, "before_flush", lambda session, *_: session.flush())
    session.add(Order())

    with pytest.raises(sa.exc.InvalidRequestError, match="already flushing"):
        outbox.enqueue(session, "order", 1, "Made", {})


def test_other_thread_cannot_join_a_flush(db, session):
    @sa.event.listens_for(session, "before_flush")
    def enqueue_elsewhere(session, *_):
        with ThreadPoolExecutor() as pool, pytest.raises(outbox.InvalidTarget, match="Another thread"):
            pool.submit(outbox.enqueue, session, "order", 1, "Made", {}).result()

    session.add(Order())
    session.commit()

    assert committed(db) == []


def test_flush_hook_of_an_async_session_enqueues_after_the_change(db, session, make_app):
    app = make_app("asyncmy-session")
    announce_and_fail_order_1(app.target.sync_session, "before_flush", None)

    app.target.add(Order(id=2))
    app.commit()

    assert committed(db) == ["Made2"]


def test_enqueue_after_the_commit_is_refused(session):
    session.add(Order())
    session.commit()

    with pytest.raises(outbox.NoTransaction):
        outbox.enqueue(session, "order", 1, "Late", {})


def test_several_binds_need_a_clear_choice(db):
    other = sa.create_engine("sqlite://")
    choosers = dict.fromkeys(["shard_chooser", "identity_chooser", "execute_chooser"], lambda *_, **__: "a")
    unclear = [
        Session(binds={Order: db.engine, sa.table("users"): other}),
        Session(other, binds={Order: db.engine}),
        ShardedSession(shards={"a": db.engine, "b": other}, **choosers),
    ]
    for session in unclear:
        with session.begin(), pytest.raises(outbox.InvalidTarget, match="several databases"):
            outbox.enqueue(session, "order", 1, "Unclear", {})
    with Session() as session, session.begin(), pytest.raises(outbox.InvalidTarget, match="no database"):
        outbox.enqueue(session, "order", 1, "Unbound", {})

    class Routing(Session):
        def get_bind(self, mapper=None, clause=None, **_):
            return db.engine if isinstance(clause, sa.Insert) else other

    clear = [Session(binds={Base: db.engine}), Session(other, binds={table.outbox: db.engine}), Routing()]
    for session in clear:
        with session.begin():
            outbox.enqueue(session, "order", 1, "Clear", {})

    assert committed(db) == ["Clear"] * 3


def test_flask_session_serves_unless_it_has_several_databases(db):
    def enqueue_in_flask(binds, choose_target):
        app = Flask(__name__)
        app.config |= {"SQLALCHEMY_DATABASE_URI": db.url, "SQLALCHEMY_BINDS": binds}
        flask_db = SQLAlchemy(app, engine_options={"poolclass": sa.NullPool})
        with app.app_context(), flask_db.session.begin():
            outbox.enqueue(choose_target(flask_db.session), "order", 1, "Clear", {})

    enqueue_in_flask({}, lambda session: session)
    enqueue_in_flask({"users": "sqlite://"}, lambda session: session.connection())
    with pytest.raises(outbox.InvalidTarget, match="several databases"):
        enqueue_in_flask({"users": "sqlite://"}, lambda session: session)

    assert committed(db) == ["Clear"] * 2


def test_event_follows_a_translated_schema(db, make_db):
    tenant = make_db("100% `odd`")
    table.add_tables(sa.MetaData(), max_event_bytes=2000).create(tenant.engine)
    engine = db.engine.execution_options(schema_translate_map={None: tenant.name})

    with Session(engine) as session, session.begin():
        outbox.enqueue(session, "order", 1, "Theirs", {})
        with pytest.raises(outbox.InvalidEvent, match="at most 2,000"):
            outbox.enqueue(session, "order", 1, "Large", "x" * 3000)

    assert (committed(db), committed(tenant)) == ([], ["Theirs"])
