"""One of the two servers keeps table names in lower case."""

import pytest

from scripts.servers.mysql import MySQL
from tests.sink.pipelines import Mirror

TABLES = ["Orders", "İLLER", "ΟΔΟΣ"]


@pytest.fixture(scope="module")
def folding(tmp_path_factory):
    server = MySQL(tmp_path_factory.mktemp("folding"), options={"lower_case_table_names": 1}).start()
    yield server
    server.kill()


def fill(db, tables=TABLES):
    for table in tables:
        db.execute_all(
            f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT)", f"INSERT INTO {table} VALUES (1, 1)"
        )


def verified(relay, source, target, *more):
    return relay.run("verify", "--source", source, "--target", target, "--wait", "0s", "--json", *more).json()


def results(report):
    return sorted((table["rows"], table["equal"]) for table in report["tables"])


def test_mirror_on_a_folding_target_is_equal_and_its_damage_is_found(
    relay, db, make_db, folding, kafka, topics, name
):
    target = make_db("target", server=folding)
    fill(db, ["Orders"])
    Mirror(relay, db, target, kafka, topics, name).sync()
    assert results(verified(relay, db.url, target.url)) == [(1, True)]

    target.execute("UPDATE orders SET n = 2")

    [table] = verified(relay, db.url, target.url, "--table", "Orders")["tables"]
    assert (table["source"], table["different"]) == (f"{db.name}.Orders", 1)
    assert f"--table {db.name}.Orders" in table["repair"]


@pytest.mark.parametrize("folded_side", ["source", "target"])
def test_copy_is_equal_and_patterns_apply(relay, db, make_db, folding, folded_side):
    folded = make_db("folded", server=folding)
    fill(db)
    fill(folded)
    # Such a server takes its database's name in any case too.
    urls = [folded.url.replace(folded.name, folded.name.upper()), db.url]
    source, target = urls if folded_side == "source" else reversed(urls)
    assert results(verified(relay, source, target)) == [(1, True)] * 3

    folded.execute("UPDATE orders SET n = 2")

    assert results(verified(relay, source, target, "--table", "Orders")) == [(1, False)]
    assert results(verified(relay, source, target, "--exclude-table", "Orders")) == [(1, True)] * 2


def test_names_that_differ_in_case_stay_apart_where_neither_server_folds(relay, db, make_db):
    target = make_db("target")
    fill(db, ["Orders"])
    fill(target, ["orders"])

    assert results(verified(relay, db.url, target.url)) == [(0, False)] * 2


def test_columns_that_only_python_would_fold_together_are_both_compared(both):
    both.execute("CREATE TABLE t (id INT PRIMARY KEY, Ⴀ INT, ⴀ INT)", "INSERT INTO t VALUES (1, 1, 1)")
    both.target.execute("UPDATE t SET Ⴀ = 2")

    assert both.findings() == [("different", 1, "Ⴀ")]
