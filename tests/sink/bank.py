"""Money that moves between tables, and a reader that checks that a mirror never shows a part of a move."""

import threading
from contextlib import contextmanager

import pymysql

TABLES = ("checking", "savings", "bonds")
BALANCE = 1000
_TOTAL = "SELECT " + " + ".join(f"(SELECT SUM(balance) FROM {table})" for table in TABLES)


class Bank:
    def __init__(self, db, rng, accounts):
        self.db, self.rng, self.accounts = db, rng, accounts
        self.total = len(TABLES) * accounts * BALANCE
        for table in TABLES:
            db.execute(
                f"CREATE TABLE {table} (id INT PRIMARY KEY, balance BIGINT NOT NULL, note VARCHAR(600))"
            )
            rows = [(n, BALANCE, "x" * 500) for n in range(accounts)]
            db.execute_many(f"INSERT INTO {table} VALUES (%s, %s, %s)", rows)

    def transfer(self, accounts=1):
        """Moves money from so many accounts of one table to as many of another, in one transaction."""
        amount = self.rng.randint(1, 1000)
        self.db.execute("BEGIN")
        for table, change in zip(self.rng.sample(TABLES, 2), (-amount, amount), strict=True):
            first = self.rng.randint(0, self.accounts - accounts)
            where = f"id BETWEEN {first} AND {first + accounts - 1}"
            self.db.execute(f"UPDATE {table} SET balance = balance + {change} WHERE {where}")
        self.db.execute("COMMIT")


@contextmanager
def audited(target, interval=0.01):
    """Gives the set of all totals that a reader of the mirror sees meanwhile. An error counts as one."""
    totals, done, connection = set(), threading.Event(), target.connect()

    def audit():
        while not done.wait(interval):
            try:
                with connection.cursor() as cursor:
                    cursor.execute(_TOTAL)
                    totals.add(cursor.fetchone()[0])
            except pymysql.Error as error:
                totals.add(str(error))

    reader = threading.Thread(target=audit)
    reader.start()
    try:
        yield totals
    finally:
        done.set()
        reader.join()
