"""The examples in docs/enqueue.md run, in their order, as they are printed."""

import asyncio
import re
from decimal import Decimal
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from django.db import models
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from relay import testing
from relay.outbox import migrate, names
from tests.enqueue.apps import login

PAGE = (Path(__file__).parents[2] / "docs" / "enqueue.md").read_text()
ENV_PY = """
from alembic import context
Base, connection = context.config.attributes["Base"], context.config.attributes["connection"]
{example}
context.run_migrations()
"""


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def sqlalchemy_models(db):
    class Base(DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id: Mapped[int] = mapped_column(primary_key=True)
        status: Mapped[str] = mapped_column(sa.String(20))
        total: Mapped[Decimal] = mapped_column(sa.Numeric(8, 2))

    Base.metadata.create_all(db.engine)
    db.execute("INSERT INTO orders VALUES (1, 'new', 19.90), (2, 'new', 5)")
    return {"Base": Base, "Order": Order}


def django_models(app):
    class Invoice(models.Model):
        total = models.DecimalField(max_digits=8, decimal_places=2)

        class Meta:
            app_label = "docs"

    with app.target.schema_editor() as editor:
        editor.create_model(Invoice)
    return {"Invoice": Invoice}


def test_examples_write_their_events(db, make_app):
    async_engine = create_async_engine(db.url.replace("pymysql", "asyncmy"), poolclass=sa.NullPool)
    scope = {"engine": db.engine, "async_engine": async_engine, "login": login(db) | {"database": db.name}}
    scope |= sqlalchemy_models(db) | django_models(make_app("django"))

    for example in examples("python"):
        if "context.configure" not in example:
            exec(example, scope)
    asyncio.run(scope["ship"](1))
    scope["test_refund_is_announced"]()
    [script] = examples("sql")
    db.execute_all(*script.split(";\n")[:-1])

    assert names.TABLE_NAMES.issubset(scope["Base"].metadata.tables)
    assert [(event.event_type, event.payload) for event in testing.events(db.engine)] == [
        ("OrderPaid", b'{"total":"19.90"}'),
        ("OrderDeleted", None),
        ("StockCounted", b'{"left":3}'),
        ("StockCounted", b'{"left":3}'),
        ("InvoiceIssued", b'{"total":"19.90"}'),
        ("OrderDelivered", b"\x08\x01"),
        ("OrderShipped", b'{"carrier":"post"}'),
        ("OrderReturned", b'{"reason": "too small"}'),
    ]


def test_alembic_example_leaves_autogenerate_nothing_to_do(db, tmp_path):
    migrate.migrate(db.engine)
    [example] = [example for example in examples("python") if "context.configure" in example]
    (tmp_path / "env.py").write_text(ENV_PY.format(example=example))
    (tmp_path / "versions").mkdir()

    with (tmp_path / "output").open("w") as output, db.engine.connect() as connection:
        config = Config(stdout=output, attributes=sqlalchemy_models(db) | {"connection": connection})
        config.set_main_option("script_location", str(tmp_path))
        command.check(config)

    assert "No new upgrade operations" in (tmp_path / "output").read_text()
