"""A small shop. Each order and its event are written in one transaction."""

import os
import random
import time
from datetime import UTC, datetime
from decimal import Decimal

import click
import sqlalchemy as sa
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from relay import outbox

PRICES = {"teapot": Decimal("24.50"), "kettle": Decimal("39.00"), "mug": Decimal("7.25")}
ORDERS_A_SECOND = 2


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    product: Mapped[str] = mapped_column(sa.String(50))
    total: Mapped[Decimal] = mapped_column(sa.Numeric(10, 2))
    status: Mapped[str] = mapped_column(sa.String(20))


def place(session: Session) -> int:
    product = random.choice(list(PRICES))
    order = Order(product=product, total=PRICES[product] * random.randint(1, 3), status="placed")
    session.add(order)
    session.flush()  # Gives the order its id.
    outbox.enqueue(session, "order", order.id, "OrderPlaced", describe(order))
    return order.id


def pay(session: Session, order_id: int) -> None:
    order = session.get_one(Order, order_id)
    order.status = "paid"
    outbox.enqueue(session, "order", order.id, "OrderPaid", describe(order))


def describe(order: Order) -> dict[str, object]:
    return {"product": order.product, "total": order.total, "at": datetime.now(UTC)}


def tracer() -> trace.Tracer:
    provider = TracerProvider(resource=Resource.create({"service.name": "shop"}))
    if os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider.get_tracer("shop")


@click.command()
@click.argument("url", envvar="RELAY_DB")
def main(url: str) -> None:
    engine = sa.create_engine(url)
    Base.metadata.create_all(engine)
    span = tracer().start_as_current_span
    while True:
        with span("place order"), Session(engine) as session, session.begin():
            order_id = place(session)
        time.sleep(0.5 / ORDERS_A_SECOND)
        with span("pay order"), Session(engine) as session, session.begin():
            pay(session, order_id)
        time.sleep(0.5 / ORDERS_A_SECOND)


if __name__ == "__main__":
    main()
