import pytest
import sqlalchemy as sa

from relay import outbox, testing

KINDS = ["asyncmy-session", "aiomysql-scoped", "asyncmy-connection", "aiomysql-connection"]


@pytest.mark.parametrize("kind", KINDS)
def test_forgotten_await_fails_the_commit_and_only_that_one(db, make_app, kind):
    db.execute("CREATE TABLE orders (id INT)")
    app = make_app(kind)
    app.execute("INSERT INTO orders VALUES (1)")
    forgotten = outbox.enqueue(app.target, "order", 1, "Made", {})

    with pytest.raises(outbox.NotAwaited, match="await"):
        app.commit()
    app.rollback()

    app.execute("INSERT INTO orders VALUES (2)")
    with pytest.raises(outbox.NoTransaction, match="ended before"):
        app.wait(forgotten)
    app.call(outbox.enqueue, "order", 2, "Made", {})
    app.commit()
    assert db.column("SELECT id FROM orders") == [2]
    assert db.column("SELECT aggregate_id FROM outbox") == ["2"]


@pytest.mark.parametrize("form", ["session", "connection"])
def test_failed_block_leaves_nothing_on_the_pooled_connection(db, make_app, form):
    db.execute("CREATE TABLE orders (id INT)")
    app = make_app(f"asyncmy-{form}")

    async def place(order, *, forget):
        async with app.target.begin():
            await app.target.execute(sa.text(f"INSERT INTO orders VALUES ({order})"))
            call = outbox.enqueue_many(app.target, [outbox.Event("order", order, "Made", {})])
            call.close() if forget else await call

    with pytest.raises(outbox.NotAwaited):
        app.wait(place(1, forget=True))
    app.wait(place(2, forget=False))

    assert db.column("SELECT id FROM orders") == [2]


def test_refusal_that_the_caller_saw_does_not_block_the_commit(db, make_app):
    app = make_app("asyncmy-session")
    app.begin()

    with pytest.raises(outbox.InvalidEvent):
        app.call(outbox.enqueue, "order", 1, "Large", b"x" * 2_000_000)
    app.call(outbox.enqueue, "order", 1, "Small", b"x")
    app.commit()

    testing.assert_enqueued(db.engine, "Small")


def test_hook_of_an_async_session_enqueues_without_await(db, make_app):
    app = make_app("asyncmy-session")
    sa.event.listen(app.target.sync_session, "before_commit", lambda s: outbox.enqueue(s, "a", 1, "Hook", {}))

    app.begin()
    app.commit()

    testing.assert_enqueued(db.engine, "Hook")
