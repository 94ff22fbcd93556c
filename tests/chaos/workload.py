"""Writers that keep their own account of what committed."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pymysql

from relay import outbox
from relay.core.errors import RelayError

ACCOUNTS = 40
PAGES = 10
# A sweep changes each page this often, so that reads which change places show in a key's order.
PASSES = 20
WRITERS = 4
SOURCE_TABLES = (
    "CREATE TABLE accounts (id INT PRIMARY KEY, version INT NOT NULL, note VARCHAR(200) NOT NULL)",
    # Settles commits whose answer was lost. No relay reads it.
    "CREATE TABLE journal (account INT, version INT, note VARCHAR(200) NOT NULL,"
    " PRIMARY KEY (account, version))",
    "CREATE TABLE folders (id INT PRIMARY KEY)",
    "CREATE TABLE notes (id INT PRIMARY KEY, folder INT NOT NULL, body VARCHAR(200), amount DECIMAL(20, 4),"
    " FOREIGN KEY (folder) REFERENCES folders (id) ON DELETE CASCADE)",
    # Its bodies are not published. They make each transaction a backlog, and one that needs a temporary file.
    "CREATE TABLE pages (id INT PRIMARY KEY, version INT NOT NULL, note VARCHAR(20), body TEXT)",
    "CREATE TABLE scratch (id INT PRIMARY KEY, body VARCHAR(200))",
)
NEWEST_PAGES = "SELECT id, version, note FROM pages ORDER BY id"
CAPTURED = ("accounts", "folders", "notes", "scratch")


def ddl(chance, number):
    return chance.choice(
        [
            [f"ALTER TABLE scratch ADD COLUMN c{number} INT DEFAULT {number}"],
            [f"ALTER TABLE scratch MODIFY body VARCHAR({200 + number})"],
            ["TRUNCATE scratch"],
            ["DROP TABLE scratch", SOURCE_TABLES[-1]],
            [
                "CREATE TABLE _scratch_gho LIKE scratch",
                "INSERT INTO _scratch_gho SELECT * FROM scratch",
                "RENAME TABLE scratch TO _scratch_del, _scratch_gho TO scratch",
                "DROP TABLE _scratch_del",
            ],
            ["CREATE INDEX by_note ON accounts (note)", "DROP INDEX by_note ON accounts"],
            [f"DELETE FROM folders WHERE id = {chance.randrange(10)}"],
        ]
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
        self.sweeps = 0

    @contextmanager
    def running(self):
        steps = [*[self._transfer] * WRITERS, self._alter, self._sweep]
        with ThreadPoolExecutor(len(steps)) as pool:
            jobs = [pool.submit(self._repeat, step, number) for number, step in enumerate(steps)]
            try:
                yield
            finally:
                self._done.set()
            for job in jobs:
                job.result()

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

    def _sweep(self, connection, chance):
        rows = ", ".join([f"({page}, 1, '{page}/1', REPEAT('x', 20000))" for page in range(PAGES)] * PASSES)
        connection.cursor().execute(
            f"INSERT INTO pages VALUES {rows}"
            " ON DUPLICATE KEY UPDATE version = version + 1, note = CONCAT(id, '/', version)"
        )
        connection.commit()
        self.sweeps += 1
        self._done.wait(chance.uniform(4, 16))

    def _alter(self, connection, chance):
        cursor = connection.cursor()
        # What a broken connection left half done.
        cursor.execute("DROP TABLE IF EXISTS _scratch_gho, _scratch_del")
        cursor.execute(SOURCE_TABLES[-1].replace("TABLE", "TABLE IF NOT EXISTS", 1))
        if self._done.wait(chance.uniform(2, 12)):
            return
        self.statements_of_ddl += 1
        for statement in ddl(chance, self.statements_of_ddl):
            cursor.execute(statement)
        connection.commit()
