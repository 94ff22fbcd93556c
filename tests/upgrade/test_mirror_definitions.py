"""A mirror that the first release made becomes a replica, and its readers notice no gap."""

from concurrent.futures import ThreadPoolExecutor

from tests.sink.definitions import definitions, index_names
from tests.upgrade.golden_files import load_file


def test_old_mirrors_gain_their_definitions_while_they_are_read(changes):
    load_file(changes, "changes.json")
    shop, mirror = changes.shop, changes.mirror
    shop.execute_all(
        "ALTER TABLE documents ADD KEY newest (id DESC), COMMENT 'papers'",
        "CREATE INDEX by_name ON customers (name)",
        "CREATE VIEW rich AS SELECT code FROM customers WHERE credit > 50",
    )
    mirror.execute("CREATE INDEX own_born ON customers (born)")
    table_id = f"SELECT table_id FROM information_schema.innodb_tables WHERE name = '{mirror.name}/documents'"
    documents = mirror.scalar(table_id)
    changes.drain(changes.sink)
    changes.ok("dead-letters", "retry", "--db", mirror.url, "--all")
    counts = "SELECT (SELECT COUNT(*) FROM customers), (SELECT COUNT(*) FROM documents)"
    before = mirror.query(counts)
    assert mirror.column("SELECT code FROM customers WHERE code = 'ANN'") == []

    changes.drain(changes.cdc)
    with ThreadPoolExecutor(1) as thread:
        upgrade = thread.submit(changes.drain, changes.sink)
        while not upgrade.done():
            assert mirror.query(counts) == before
        upgrade.result()

    assert definitions(mirror) == [row for row in definitions(shop) if "password" not in row]
    assert mirror.column("SELECT code FROM customers WHERE code = 'ANN'") == ["ann"]
    assert mirror.query("SELECT * FROM rich") == shop.query("SELECT * FROM rich") != []
    assert "own_born" in index_names(mirror, "customers")
    # Only the table whose key holds text is replaced.
    assert mirror.scalar(table_id) == documents
