import random

import pytest

from relay.cdc.selection import Selection
from relay.core.kafka_names import is_legal_topic


@pytest.mark.parametrize(
    ("options", "captured", "left_out"),
    [
        ({}, ["shop.a", "shop._a", "shop.a_old"], ["shop2.a", "shop.outbox", "shop._relay_inbox"]),
        ({}, ["shop.a_gho"], ["shop._a_gho", "shop._a_ghc", "shop._a_20240501_del", "shop.__a_new"]),
        ({"tables": ("*.*",)}, ["other.a"], ["mysql.user", "other.outbox_owner"]),
        ({"tables": ("a*", "crm.b")}, ["shop.ab", "crm.b"], ["crm.ab", "shop.b", "shop.Ab"]),
        ({"tables": ("A*",), "ignore_case": True}, ["shop.ab"], ["shop.b"]),
        ({"tables": ("shop.outbox", "_a_new", "a[1]")}, ["shop.outbox", "shop._a_new", "shop.a[1]"], []),
        (
            {"excluded_tables": ("tmp_*",), "outbox_tables": ("events",)},
            ["shop.a"],
            ["shop.tmp_a", "shop.events"],
        ),
    ],
)
def test_patterns_choose_tables(options, captured, left_out):
    selection = Selection("shop", **options)

    assert [name for name in captured + left_out if selection.captures(tuple(name.split(".")))] == captured
    assert all(selection.may_want(name.split(".")[0]) for name in captured)


def test_no_two_tables_share_a_topic():
    chance = random.Random(2)

    def word():
        return "".join(
            chance.choices(["a", ".", "-", "2e", "_", " ", "я", "表" * 14], k=chance.randint(1, 4))
        )

    names = {(word(), word()) for _ in range(20_000)}
    topics = set(map(Selection("shop").topic, names))

    assert len(topics) == len(names)
    assert all(map(is_legal_topic, topics))
    assert Selection("shop").topic(("my-shop", "order items")) == "cdc.my-2dshop.order-20items"


def test_only_the_chosen_tables_are_published_and_a_newly_matched_one_is_picked_up(cdc, db, make_db):
    other = make_db("other")
    for database in (db, other):
        for table in ("a", "b", "_a_gho", "outbox"):
            database.execute_all(
                f"CREATE TABLE {table} (id INT PRIMARY KEY)", f"INSERT INTO {table} VALUES (1)"
            )
    db.execute("CREATE VIEW v AS SELECT * FROM a")
    cdc.drain("--exclude-table", "b")
    assert cdc.topics.names(f"cdc.{db.name}") == [cdc.topic("a")]

    db.execute("INSERT INTO a VALUES (2)")
    result = cdc.drain("--table", "b, typo", "--table", f"{other.name}.a")

    assert cdc.topics.names(f"cdc.{db.name}") == [cdc.topic("a"), cdc.topic("b"), f"cdc.{other.name}.a"]
    assert cdc.ops("a") == cdc.ops("b") == [("r", {"id": 1})]
    assert cdc.generation("a")["ended"] == "deselected"
    assert "--table typo matches no table" in result.stderr


def test_excluded_column_is_in_no_image_and_no_schema(cdc, db):
    db.execute_all(
        "CREATE TABLE users (id INT PRIMARY KEY, Password TEXT)", "INSERT INTO users VALUES (1, 'hush')"
    )
    assert "users.pasword matches no column" in cdc.refusal("--exclude-column", "users.pasword")
    options = ("--exclude-column", "users.pass*")
    cdc.drain(*options)
    db.execute_all(
        "ALTER TABLE users ADD passphrase CHAR(4) DEFAULT 'hush'",
        "UPDATE users SET password = 'hush2'",
        "DELETE FROM users",
    )
    cdc.drain(*options)

    written = cdc.topics.read(cdc.topic("users")) + cdc.topics.read(cdc.schema_topic)
    assert [op for op, _ in cdc.ops("users")] == ["r", "u", "d", "tombstone"]
    assert not [each for each in written if b"hush" in (each.value or b"")]
    assert cdc.generation("users")["excluded"] == ["Password", "passphrase"]


def test_names_with_quotes_percent_signs_and_other_scripts_work(cdc, db):
    table = "`o'rd``er %s 表`"
    db.execute_all(
        f"CREATE TABLE {table} (`i%d` INT PRIMARY KEY)", f"INSERT INTO {table} VALUES (1), (2), (3)"
    )
    cdc.drain("--chunk-rows", "2")
    db.execute_all(f'ALTER TABLE {table} ADD `я"` INT DEFAULT 5', f"INSERT INTO {table} VALUES (4, 6)")
    cdc.drain()

    rows = cdc.fold("o-27rd-60er-20-25s-20-e8-a1-a8").values()
    assert sorted((row["i%d"], row['я"']) for row in rows) == [(1, 5), (2, 5), (3, 5), (4, 6)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--topic-prefix", "a b"], "cannot start a topic's name"),
        (["--exclude-column", "secret"], "Write it as TABLE.secret"),
        (["--start-at", "binlog.000001:4"], "Add --snapshot never"),
    ],
)
def test_bad_option_names_its_fix(cdc, options, message):
    assert message in cdc.refusal(*options)
