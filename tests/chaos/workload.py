"""Writers that keep their own account of what committed."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pymysql

from relay import outbox
from relay.core.errors import RelayError
from tests.chaos.tables import SCRATCH

ACCOUNTS = 40
PAGES = 10
# A sweep changes each page this often, so that reads which change places show in a key's order.
PASSES = 20
WRITERS = 4
CUSTOMERS = 20


def ddl(chance, number):
    return chance.choice(
        [
            [f"ALTER TABLE scratch ADD COLUMN c{number} INT DEFAULT {number}"],
            [f"ALTER TABLE scratch MODIFY body VARCHAR({200 + number})"],
            ["TRUNCATE scratch"],
            ["DROP TABLE scratch", f"CREATE TABLE {SCRATCH}"],
            [
                "CREATE TABLE _scratch_gho LIKE scratch",
                "INSERT INTO _scratch_gho SELECT * FROM scratch",
                "RENAME TABLE scratch TO _scratch_del, _scratch_gho TO scratch",
                "DROP TABLE _scratch_del",
            ],
            ["CREATE INDEX by_note ON accounts (note)", "DROP INDEX by_note ON accounts"],
        ]
    )


def value_keeping_ddl(chance, number, columns):
    """A change to `products`, whose `columns` are given by name, with their types."""
    remark = next(name for name in columns if name.startswith("remark"))
    return "ALTER TABLE products " + chance.choice(
        [
            f"MODIFY label VARCHAR({60 + number})",
            f"MODIFY size {columns['size'][:-1]}, 'x{number}') NOT NULL",
            f"RENAME COLUMN {remark} TO remark_{number}",
            f"MODIFY {remark} BIGINT {chance.choice(['FIRST', 'AFTER size'])}",
            "DROP COLUMN spare" if "spare" in columns else f"ADD COLUMN spare INT DEFAULT {number}",
            f"COMMENT 'Version {number}', ALTER COLUMN {remark} SET DEFAULT {number}",
        ]
    )


def _book(cursor, table, account, amount):
    cursor.execute(
        f"INSERT INTO {table} VALUES (%s, %s) ON DUPLICATE KEY UPDATE amount = amount + %s",
        (account, amount, amount),
    )


class Workload:
    def __init__(self, servers, database, seed):
        self._servers = servers
        self._database = database
        self._seed = seed
        self._done = threading.Event()
        self._numbers = itertools.count(1)
        self.acknowledged = []
        self.rolled_back = set()
        self.statements_of_ddl = 0
        self.harmless_statements = 0
        self.sweeps = 0
        self.cascades = 0

    @contextmanager
    def running(self):
        steps = [*[self._transfer] * WRITERS, self._alter, self._sweep, self._pay, self._trade, self._evolve]
        with ThreadPoolExecutor(len(steps)) as pool:
            jobs = [pool.submit(self._repeat, step, number) for number, step in enumerate(steps)]
            try:
                yield
            finally:
                self._done.set()
            for job in jobs:
                job.result()

    def cascade(self, chance):
        """Deletes one customer and renames another. Returns the new name, which the same commit holds."""
        self.cascades += 1
        gone, renamed = (f"c{number}" for number in chance.sample(range(CUSTOMERS), 2))
        new_code = f"renamed {self.cascades}"
        with self._servers.primary.connect(self._database, autocommit=False) as connection:
            cursor = connection.cursor()
            # The trader waits, so that no deadlock undoes this.
            cursor.execute("SELECT GET_LOCK('trade', 60)")
            for order, code in enumerate((gone, renamed)):
                self._order(cursor, code, order, order)
            cursor.execute("DELETE FROM customers WHERE code = %s", [gone])
            cursor.execute("UPDATE customers SET code = %s WHERE code = %s", (new_code, renamed))
            connection.commit()
        return new_code

    def _repeat(self, step, number):
        chance = random.Random(f"{self._seed}-{number}")
        while not self._done.wait(0.1):
            # Faults break connections, and DDL breaks statements. Applications then try again.
            with (
                suppress(pymysql.Error, RelayError),
                self._servers.primary.connect(self._database, autocommit=False) as connection,
            ):
                while not self._done.is_set():
                    step(connection, chance)

    def _transfer(self, connection, chance):
        cursor = connection.cursor()
        account, changes = chance.randrange(ACCOUNTS), []
        for _ in range(chance.choice([1, 1, 1, 2, 5, 40])):
            changes.append(self._change(connection, account, chance))
        if chance.random() < 0.1:
            cursor.execute("SAVEPOINT undone")
            self.rolled_back.add(self._change(connection, account, chance))
            cursor.execute("ROLLBACK TO SAVEPOINT undone")
        self._scribble(cursor, chance)
        # Slow transactions commit behind the outbox's cursor.
        self._done.wait(chance.choice([0, 0, 0.01, 0.3]))
        if chance.random() < 0.1:
            self.rolled_back.update(changes)
            connection.rollback()
        else:
            connection.commit()
            self.acknowledged += changes
        self._done.wait(0.1)

    def _change(self, connection, account, chance):
        cursor = connection.cursor()
        note = f"{next(self._numbers)} {chance.choice(['plain', 'ünï ✓ 😀', 'a%s`b', chr(92) + chr(34)])}"
        cursor.execute(
            "INSERT INTO accounts VALUES (%s, 1, %s)"
            " ON DUPLICATE KEY UPDATE version = version + 1, note = %s",
            (account, note, note),
        )
        cursor.execute("SELECT version FROM accounts WHERE id = %s FOR UPDATE", [account])
        [version] = cursor.fetchone()
        cursor.execute("INSERT INTO journal VALUES (%s, %s, %s)", (account, version, note))
        payload = {"account": account, "version": version, "note": note}
        outbox.enqueue(connection, self._database, account, "Changed", payload)
        return account, version, note

    def _scribble(self, cursor, chance):
        key, other, folder, body = *chance.sample(range(300), 2), chance.randrange(10), str(chance.random())
        cursor.execute("INSERT IGNORE INTO folders VALUES (%s)", [folder])
        cursor.execute("REPLACE INTO notes VALUES (%s, %s, %s, %s)", (key, folder, body, other / 8))
        statement, values = chance.choice(
            [
                *[("REPLACE INTO scratch (id, body) VALUES (%s, %s)", (key, body))] * 3,
                ("DELETE FROM scratch WHERE id = %s", [key]),
                ("UPDATE IGNORE scratch SET id = %s WHERE id = %s", (other, key)),
            ]
        )
        cursor.execute(statement, values)
        if chance.random() < 0.02:
            cursor.execute("DELETE FROM folders WHERE id = %s", [chance.randrange(1, 10)])

    def _pay(self, connection, chance):
        cursor, coin = connection.cursor(), chance.randint(1, 5)
        statement, change = chance.choice(
            [
                *[("INSERT INTO coins VALUES (%s)", coin)] * 2,
                ("DELETE FROM coins WHERE amount = %s LIMIT 2", -coin),
                ("UPDATE coins SET amount = amount + 1 WHERE amount = %s LIMIT 2", 1),
            ]
        )
        minted = change * cursor.execute(statement, [coin])
        saved = chance.randint(-1000, 1000)
        _book(cursor, "savings", chance.randrange(ACCOUNTS), saved)
        _book(cursor, "checking", chance.randrange(ACCOUNTS), -saved - minted)
        connection.commit()
        self._done.wait(0.05)

    def _trade(self, connection, chance):
        cursor = connection.cursor()
        cursor.execute("SELECT GET_LOCK('trade', 60)")
        self._order(cursor, f"c{chance.randrange(CUSTOMERS)}", chance.randrange(200), chance.randrange(400))
        values = (chance.randrange(200), chance.randrange(1000))
        cursor.execute("REPLACE INTO stock VALUES (%s, %s)", values)
        connection.commit()
        cursor.execute("DO RELEASE_LOCK('trade')")
        self._done.wait(0.1)

    def _order(self, cursor, code, order, parcel):
        cursor.execute("INSERT IGNORE INTO customers VALUES (%s)", [code])
        # To MySQL, the other letter case is the same customer.
        cursor.execute(
            "INSERT INTO orders VALUES (%s, %s) AS new ON DUPLICATE KEY UPDATE customer = new.customer",
            (order, code.upper() if order % 2 else code),
        )
        cursor.execute("REPLACE INTO parcels VALUES (%s, %s, %s)", (parcel, order, next(self._numbers)))

    def _evolve(self, connection, chance):
        cursor = connection.cursor()
        cursor.execute("SHOW COLUMNS FROM products")
        columns = {name: kind for name, kind, *_ in cursor.fetchall()}
        values = {name: chance.randrange(100) for name in columns}
        values["size"] = chance.randint(1, columns["size"].count(",") + 1)
        cursor.execute(f"REPLACE INTO products VALUES ({', '.join(map(str, values.values()))})")
        connection.commit()
        if chance.random() < 0.1:
            self.harmless_statements += 1
            cursor.execute(value_keeping_ddl(chance, self.harmless_statements, columns))
        self._done.wait(0.2)

    def _sweep(self, connection, chance):
        rows = ", ".join([f"({page}, 1, '{page}/1', REPEAT('x', 20000))" for page in range(PAGES)] * PASSES)
        cursor = connection.cursor()
        # The two halves of this payment lie megabytes apart.
        _book(cursor, "checking", -1, -1)
        cursor.execute(
            f"INSERT INTO pages VALUES {rows}"
            " ON DUPLICATE KEY UPDATE version = version + 1, note = CONCAT(id, '/', version)"
        )
        _book(cursor, "savings", -1, 1)
        connection.commit()
        self.sweeps += 1
        self._done.wait(chance.uniform(4, 16))

    def _alter(self, connection, chance):
        cursor = connection.cursor()
        # What a broken connection left half done.
        cursor.execute("DROP TABLE IF EXISTS _scratch_gho, _scratch_del")
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {SCRATCH}")
        if self._done.wait(chance.uniform(2, 12)):
            return
        self.statements_of_ddl += 1
        for statement in ddl(chance, self.statements_of_ddl):
            cursor.execute(statement)
        connection.commit()
