"""Random writes and DDL through a real relay and two real members, which are killed and paused."""

import contextlib
import random
import signal

import pymysql
import pytest

from tests.sink.pipelines import SHORT_SESSION, work_tables
from tests.support.waiting import wait_until

_ADDED = [
    "INT NOT NULL DEFAULT 5",
    "VARCHAR(9) DEFAULT 'é'",
    "DECIMAL(6,2) DEFAULT 1.5",
    "TEXT",
    "BIGINT NOT NULL",
]
# A duplicate key, a missing parent, and a value that no longer fits its column.
_EXPECTED_ERRORS = {1062, 1264, 1265, 1292, 1366, 1406, 1452}


class Workload:
    def __init__(self, db, seed):
        self.db = db
        self.random = random.Random(seed)
        self.names = (f"n{number}" for number in range(10_000))
        self.columns = {}
        db.execute_all(
            "CREATE TABLE parent (id INT PRIMARY KEY)",
            "CREATE TABLE child (id INT PRIMARY KEY, p INT, "
            "FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE)",
        )
        for _ in range(2):
            self.create()

    def create(self, table=None):
        table = table or next(self.names)
        self.columns[table] = []
        self.db.execute(
            f"CREATE TABLE {table} (k VARCHAR(9), id INT, u INT UNIQUE, v INT, PRIMARY KEY (k, id))"
        )

    def write(self):
        pick, number = self.random.choice, lambda: self.random.randrange(40)
        table = pick(list(self.columns))
        rows = ", ".join(f"('{pick('aAbé')}', {number()}, {number() * 9}, {number()})" for _ in range(8))
        some = f"WHERE id % 5 = {number() % 5}"
        statements = [
            *[f"INSERT IGNORE INTO {table} (k, id, u, v) VALUES {rows}"] * 3,
            f"UPDATE {table} SET {pick(['v', *self.columns[table]])} = {number()} {some}",
            f"UPDATE IGNORE {table} SET k = {pick(['UPPER', 'LOWER'])}(k), id = id + {number() % 2} {some}",
            f"UPDATE IGNORE {table} SET u = {number() * 9} {some}",
            f"DELETE FROM {table} {some} LIMIT 4",
            f"INSERT INTO parent VALUES ({number() % 9})",
            f"REPLACE INTO child VALUES ({number()}, {number() % 9})",
        ]
        if self.random.random() < 0.02:
            statements = [f"DELETE FROM parent WHERE id = {number() % 9}"]
        try:
            self.db.execute(pick(statements))
        except pymysql.Error as error:
            if error.args[0] not in _EXPECTED_ERRORS:
                raise

    def alter(self):
        pick, execute = self.random.choice, self.db.execute
        table, name = pick(list(self.columns)), next(self.names)
        columns = self.columns[table]
        match pick(["add", "add", "drop", "modify", "truncate", "swap", "rename", "recreate", "index"]):
            case "add":
                execute(f"ALTER TABLE {table} ADD {name} {pick(_ADDED)} {pick(['', 'FIRST', 'AFTER id'])}")
                columns.append(name)
            case "drop" if columns:
                execute(f"ALTER TABLE {table} DROP {columns.pop(0)}")
            case "modify":
                execute(f"ALTER TABLE {table} MODIFY v {pick(['BIGINT', 'VARCHAR(9)', 'DECIMAL(9,1)'])}")
            case "truncate":
                execute(f"TRUNCATE {table}")
            case "swap":
                other = pick([each for each in self.columns if each != table])
                execute(f"RENAME TABLE {table} TO {name}, {other} TO {table}, {name} TO {other}")
                self.columns[table], self.columns[other] = self.columns[other], columns
            case "rename":
                execute(f"RENAME TABLE {table} TO {name}")
                self.columns[name] = self.columns.pop(table)
            case "recreate":
                execute(f"DROP TABLE {table}")
                self.create(table)
            case _:
                execute(f"CREATE INDEX {name} ON {table} (v)")


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("seed", "rounds", "faults"),
    [
        (1, 8, ["kill"]),
        *(pytest.param(n, 25, ["kill", "pause"], marks=pytest.mark.slow) for n in range(2, 8)),
    ],
)
def test_mirror_equals_its_source_after_random_writes_ddl_and_faults(
    mirror, db, target, relay, seed, rounds, faults
):
    def member(number):
        return mirror.start("--batch-size", "40", "--instance-id", f"m{number}", *SHORT_SESSION)

    workload = Workload(db, seed)
    cdc = relay.start(*mirror.cdc, "--chunk-rows", "20")
    members = [member(0), member(1)]
    mirror.wait_for_owners(1)

    for _ in range(rounds):
        applied = sum(mirror.offsets())
        for _ in range(150):
            workload.alter() if workload.random.random() < 0.02 else workload.write()
        wait_until(lambda applied=applied: sum(mirror.offsets()) > applied, "progress")
        number, fault = workload.random.randrange(2), workload.random.choice([*faults, None, None])
        if fault == "kill":
            members[number].kill()
            members[number] = member(number)
        elif fault == "pause":
            members[number].signal(signal.SIGSTOP)
            mirror.wait_until_equal(cdc, *members)
            members[number].signal(signal.SIGCONT)
        elif workload.random.random() < 0.5:
            mirror.wait_until_equal(cdc, *members)

    mirror.wait_until_equal(cdc, *members)
    assert mirror.letters() == []
    with contextlib.suppress(AssertionError):
        wait_until(lambda: not work_tables(target, "new") + work_tables(target, "old"))
    assert work_tables(target, "new") + work_tables(target, "old") == []
