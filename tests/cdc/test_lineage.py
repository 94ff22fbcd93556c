"""The rule for guarded columns, against a model that knows which columns really hold the secret."""

import random
from itertools import count

import pytest

from relay.cdc.ddl.parser import effects_of
from relay.cdc.ddl.tokens import tokenize
from relay.cdc.exclusions.guard import Exclusions
from relay.cdc.inventory import Columns
from relay.cdc.selection import Selection
from relay.model.generation import SchemaTopic
from relay.model.schema import Column, KeyPart, TableSchema

TABLES = ["users", "orders", "people", "archive", "_users_gho", "_users_del"]
NAMES = ["password", "pw", "note", "name", "token", "total"]


class Shop:
    """By table and column, whether it holds the secret. A relay follows it."""

    def __init__(self, tables, *patterns):
        self.tables = tables
        self.selection = Selection("shop", excluded_columns=patterns)
        self.registry = SchemaTopic("schema")
        self.exclusions = None
        self.restart()

    def catalog(self):
        return {("shop", table): Columns(list(columns), ["id"]) for table, columns in self.tables.items()}

    def restart(self):
        for message in self.exclusions.save() if self.exclusions else ():
            self.registry.apply(*message)
        self.exclusions = Exclusions(self.registry, self.selection)
        self.exclusions.review(self.catalog())

    def show(self, statement):
        self.exclusions.lineage.follow(effects_of(tokenize(statement), "shop"))

    def publish(self, table):
        columns = tuple(Column(name, "int") for name in self.tables[table])
        schema = TableSchema("shop", table, columns, (KeyPart("id"),))
        return self.tables[table].keys() - self.exclusions.observe(("shop", table), schema, can_snapshot=True)

    def change(self, chance, kinds, names):
        """Makes one random change, and returns its statement."""
        tables, kind = self.tables, chance.choice(kinds)
        table, other = chance.choice(sorted(tables)), chance.choice(TABLES)
        columns = tables[table]
        old = chance.choice(sorted(columns.keys() - {"id"}) or [None])
        new = chance.choice([each for each in names if each not in columns] or [None])
        if kind == "rename" and other not in tables:
            tables[other] = tables.pop(table)
            return f"RENAME TABLE {table} TO {other}"
        if kind == "rename" and other != table:
            tables[table], tables[other] = tables[other], columns
            return f"RENAME TABLE {table} TO _t_old, {other} TO {table}, _t_old TO {other}"
        if kind == "copy" and other not in tables:
            tables[other] = dict(columns)
            return f"CREATE TABLE {other} AS SELECT * FROM {table}"
        if kind == "drop" and len(tables) > 2:
            del tables[table]
            return f"DROP TABLE {table}"
        if kind == "rename column" and old and new:
            columns[new] = columns.pop(old)
            return f"ALTER TABLE {table} RENAME COLUMN {old.upper()} TO {new}"
        if kind == "rename both" and old and new and other not in tables:
            columns[new] = columns.pop(old)
            tables[other] = tables.pop(table)
            return f"ALTER TABLE {table} CHANGE {old} {new} INT, RENAME TO {other}"
        if kind == "add column" and new:
            columns[new] = False
            return f"ALTER TABLE {table} ADD {new} INT"
        if kind == "drop column" and old:
            del columns[old]
            return f"ALTER TABLE {table} DROP {old}"
        return "FLUSH LOGS"


@pytest.mark.parametrize("pattern", ["users.password", "shop.users.pass*", "*.PASSWORD"])
@pytest.mark.parametrize("seeds", [range(70), pytest.param(range(70, 200), marks=pytest.mark.slow)])
def test_no_history_of_renames_and_copies_publishes_the_secret(seeds, pattern):
    seen = ["rename", "copy", "drop", "rename column", "rename both", "add column", "drop column"]
    for seed in seeds:
        chance, fresh, history = random.Random(seed), (f"c{n}" for n in count()), []
        users = {"id": False, "name": False, "mail": False, "born": False, "password": True}
        shop = Shop({"users": users, "orders": {"id": False, "total": False, "note": False}}, pattern)
        for _ in range(25):
            if chance.random() < 0.15:
                # A copy that the relay has never met, renamed unseen, is a copy under another name.
                shop.restart()
                # Unseen: any moves and copies of tables, or one new name for a column.
                kinds, times = chance.choice([(["rename", "copy"], 4), (["rename column", "rename both"], 1)])
                history += [f"unseen {shop.change(chance, kinds, [next(fresh)])}" for _ in range(times)]
                shop.restart()
                shop.exclusions.bridge_gap(shop.catalog())
            else:
                history.append(shop.change(chance, seen, NAMES))
                shop.show(history[-1])
            if chance.random() < 0.2:
                shop.restart()
            for table, columns in shop.tables.items():
                if shop.selection.captures(("shop", table)) and chance.random() < 0.5:
                    history.append(f"publish {table}")
                    assert not [each for each in shop.publish(table) if columns[each]], f"{seed}: {history}"


def test_columns_that_never_met_an_excluded_name_are_published():
    shop = Shop(
        {"users": dict.fromkeys(["id", "password"]), "orders": dict.fromkeys(["id", "total"])},
        "users.password",
    )
    shop.publish("users")
    shop.tables["users"]["born"] = shop.tables["orders"]["sum"] = shop.tables["orders"].pop("total")
    shop.show("ALTER TABLE orders RENAME COLUMN total TO sum")
    shop.show("RENAME TABLE users TO _users_del, _users_gho TO users")

    assert shop.publish("users") == {"id", "born"}
    assert shop.publish("orders") == {"id", "sum"}


def test_wildcard_for_a_whole_table_guards_its_names_but_not_its_key():
    shop = Shop({"_users_old": dict.fromkeys(["id", "password"])}, "_users_old.*")
    shop.tables["orders"] = dict.fromkeys(["id", "total", "password"])

    assert shop.publish("orders") == {"id", "total"}
