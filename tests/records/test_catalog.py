"""The catalog answers about many tables in one query."""

import pytest

from relay.mysql import catalog
from relay.mysql.catalog import ForeignKeyInfo, Index, IndexPart, TableInfo
from relay.mysql.database import Database

ODD = "it's 100%s `odd`"


@pytest.fixture
def session(db):
    db.execute_all(
        "CREATE TABLE parent (id INT AUTO_INCREMENT PRIMARY KEY, s TEXT, KEY k (s(4), id DESC)) COMMENT 'hi'",
        "CREATE TABLE child (p INT, CONSTRAINT fk FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE)",
        "CREATE TABLE `it's 100%s ``odd``` (n INT NOT NULL, UNIQUE KEY k (n))",
        "CREATE VIEW seen AS SELECT id FROM parent",
    )
    with Database.from_url(db.url).connect() as session:
        yield session


def questions(session):
    return int(session.row("SHOW SESSION STATUS LIKE 'Com_select'")[1])


def test_indexes_of_many_tables_take_one_query(session, db):
    before = questions(session)
    found = catalog.indexes(session, db.name, ["parent", ODD, "missing"])

    assert questions(session) == before + 1
    assert sorted(found) == [
        Index(ODD, "k", True, "BTREE", [IndexPart("n", None, False)], ""),
        Index("parent", "PRIMARY", True, "BTREE", [IndexPart("id", None, False)], ""),
        Index("parent", "k", False, "BTREE", [IndexPart("s", 4, False), IndexPart("id", None, True)], ""),
    ]


def test_no_list_means_all_tables_and_an_empty_list_none(session, db):
    assert sorted(catalog.base_tables(session, None)) == ["child", ODD, "parent"]
    assert catalog.base_tables(session, None, []) == []
    assert catalog.tables(session, db.name, ["parent"]) == [TableInfo("parent", "InnoDB", "hi")]
    assert [each.name for each in catalog.columns(session, None) if each.table == "parent"] == ["id", "s"]
    assert ("child", "p", False) in catalog.column_names(session, db.name)
    assert catalog.estimated_rows(session, [(db.name, ODD), (db.name, "missing")]) == {(db.name, ODD): 0}


def test_foreign_keys_are_found_from_both_ends(session, db):
    child, parent = (db.name, "child"), (db.name, "parent")
    key = ForeignKeyInfo("fk", child, parent, "CASCADE", "NO ACTION", [("p", "id")])

    assert key in catalog.foreign_keys(session, ["CASCADE"])
    assert key not in catalog.foreign_keys(session, ["SET NULL"])
    assert catalog.foreign_keys_touching(session, "parent") == [(child, "fk")]
    assert sorted(catalog.constrained_tables(session, ["child", "parent", "seen"])) == ["child", "parent"]


def test_next_auto_increment_is_never_a_cached_value(session, db):
    catalog.counters(session, db.name, "parent")
    db.execute("INSERT INTO parent (id) VALUES (41)")

    assert catalog.next_auto_increment(session, db.name, "parent", "id") == 42
    assert catalog.next_auto_increment(session, db.name, "parent", "s") is None
