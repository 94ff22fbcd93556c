"""A handler for `relay sink`. Adding up is safe, because the sink applies each event once."""

from decimal import Decimal

import sqlalchemy as sa

from relay.sink import Event

TABLE = """CREATE TABLE IF NOT EXISTS sales (
    product VARCHAR(50) PRIMARY KEY, orders INT NOT NULL, revenue DECIMAL(14, 2) NOT NULL
)"""
_ADD = sa.text(
    "INSERT INTO sales VALUES (:product, 1, :total)"
    " ON DUPLICATE KEY UPDATE orders = orders + 1, revenue = revenue + :total"
)


def add_up_sales(events: list[Event], connection: sa.Connection) -> None:
    for event in events:
        if event.type == "OrderPaid":
            order = event.json()
            connection.execute(_ADD, {"product": order["product"], "total": Decimal(order["total"])})
