"""Inserts, updates and deletes rows with plain SQL. It knows nothing of the relay."""

import time

import click
import sqlalchemy as sa

TABLE = """CREATE TABLE IF NOT EXISTS products (
    id INT AUTO_INCREMENT PRIMARY KEY,
    name VARCHAR(50) NOT NULL, price DECIMAL(10, 2) NOT NULL, stock INT NOT NULL
)"""
FIRST_ROWS = (
    "INSERT IGNORE INTO products VALUES (1, 'teapot', 24.50, 10), (2, 'kettle', 39, 4), (3, 'mug', 7.25, 60)"
)
ROUND = (
    "INSERT INTO products (name, price, stock) VALUES ('gift box', ROUND(5 + RAND() * 20, 2), 1)",
    "UPDATE products SET stock = stock + 1 WHERE id = 2",
    "DELETE FROM products WHERE name = 'gift box' ORDER BY id LIMIT 1",
)


@click.command()
@click.argument("url", envvar="RELAY_DB")
def main(url: str) -> None:
    engine = sa.create_engine(url)
    while True:
        for statement in ROUND:
            with engine.begin() as connection:
                connection.exec_driver_sql(statement)
            time.sleep(0.5)


if __name__ == "__main__":
    main()
