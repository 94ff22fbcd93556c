"""Shapes and routes in a running relay. tests/debezium compares their records with Debezium's."""

import json

import pytest

from tests.cdc import test_avro
from tests.support.registry import Registry
from tests.support.topics import headers
from tests.support.waiting import wait_until

COLUMNS = "(id INT PRIMARY KEY, code VARCHAR(20) NOT NULL)"
SHARDS = r"(.*)\.orders_\d=>$1.orders"


def records(cdc, topic):
    return [
        tuple(raw and json.loads(raw) for raw in (each.key, each.value)) for each in cdc.topics.read(topic)
    ]


def folded(cdc, table):
    """The values that a consumer of flat records is left with."""
    last = {json.dumps(key): value for key, value in records(cdc, cdc.topic(table))}
    return sorted(filter(None, last.values()), key=lambda row: row["id"])


def create_shards(db):
    db.execute_all(*(f"CREATE TABLE orders_{n} {COLUMNS}" for n in (1, 2)))
    db.execute_all("INSERT INTO orders_1 VALUES (1, 'a')", "INSERT INTO orders_2 VALUES (1, 'b')")


def test_cascades_and_keyless_snapshots_are_flat_under_the_chosen_key(cdc, db):
    db.execute_all(
        f"CREATE TABLE orders {COLUMNS}",
        "CREATE TABLE notes (id INT PRIMARY KEY, parent INT, tag CHAR(1), "
        "FOREIGN KEY (parent) REFERENCES orders (id) ON DELETE CASCADE)",
        "CREATE TABLE visits (id INT)",
        "INSERT INTO orders VALUES (1, 'a'), (2, 'b')",
        "INSERT INTO notes VALUES (10, 1, 'x'), (20, 2, 'y')",
        "INSERT INTO visits VALUES (5), (5)",
    )
    cdc.start("--flatten", "--key-columns", "notes:tag", "--add-header", "op")
    for table in ("notes", "visits"):
        cdc.wait_until_whole(table)

    def cascade():
        db.execute("DELETE FROM orders WHERE id = 1")
        return len(records(cdc, cdc.topic("notes"))) > 2

    wait_until(cascade, "the cascade's record")

    assert ({"tag": "x"}, None) in records(cdc, cdc.topic("notes"))
    assert folded(cdc, "notes") == [{"id": 20, "parent": 2, "tag": "y"}]
    assert records(cdc, cdc.topic("visits")) == [(None, {"id": 5})] * 2
    found = headers(cdc.topics.read(cdc.topic("visits"))[0])
    assert (list(found), found["cdc"].split()[1]) == (["cdc", "batch", "__op"], b"json+flat")


@pytest.mark.slow
def test_snapshot_does_not_overwrite_changes_under_a_chosen_key(cdc, db):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, code INT NOT NULL)")
    db.execute_many("INSERT INTO t VALUES (%s, %s)", [(n, n) for n in range(200)])
    options = "--flatten", "--key-columns", "t:code", "--chunk-rows", "4"
    relay = cdc.start(*options)
    relay.wait_for_log("leading")

    for number in range(600):
        db.execute(f"UPDATE t SET code = code + 1000 WHERE id MOD 4 = {number % 4}")
    relay.stop()
    cdc.drain(*options)

    assert folded(cdc, "t") == cdc.select("t")


def test_changed_option_begins_a_generation_only_for_its_tables(cdc, db):
    create_shards(db)
    cdc.drain()
    before = cdc.generations()

    cdc.drain("--key-columns", "orders_1:code")

    after = cdc.generations()
    assert after["orders_2"]["number"] == before["orders_2"]["number"]
    assert (after["orders_1"]["cause"], after["orders_1"]["options"]) == (
        "--key-columns changed",
        {"key-columns": ["code"]},
    )
    assert {"code": "a"} in [key for key, _ in records(cdc, cdc.topic("orders_1"))]


@pytest.mark.slow
def test_standby_with_another_shape_is_refused(cdc, db):
    create_shards(db)
    cdc.start("--flatten")
    cdc.wait_until_whole("orders_1")

    assert "with other settings (--flatten)" in cdc.refusal()


def test_merged_shards_keep_a_generation_each(cdc, db):
    create_shards(db)
    cdc.drain("--merge", SHARDS)
    before = cdc.generations()
    db.execute_all(
        "TRUNCATE orders_1", f"CREATE TABLE orders_3 {COLUMNS}", "INSERT INTO orders_3 VALUES (1, 'c')"
    )

    cdc.drain("--merge", SHARDS)

    after = cdc.generations()
    assert after["orders_1"]["number"] > before["orders_1"]["number"]
    assert after["orders_2"] == before["orders_2"]
    assert [each["topic"] for each in after.values() if each["whole_at"]] == [
        f"{cdc.topic('orders')}/{cdc.topic(table)}" for table in after
    ]
    assert sorted(tuple(key.values()) for key, _ in records(cdc, cdc.topic("orders"))) == [
        (1, cdc.topic(f"orders_{n}")) for n in (1, 2, 3)
    ]
    assert cdc.topics.names(f"cdc.{db.name}") == [cdc.topic("orders")]


@pytest.mark.slow
def test_merged_shards_and_their_transactions_are_written_in_avro(cdc, db, topics):
    create_shards(db)
    with Registry() as registry:
        options = (
            *test_avro.avro(registry),
            "--topic-prefix",
            db.name,
            "--transaction-metadata",
            "--merge",
            SHARDS,
        )
        cdc.drain(*options)
        db.execute_all("BEGIN", "UPDATE orders_2 SET code = 'c'", "UPDATE orders_1 SET code = 'd'", "COMMIT")

        cdc.drain(*options)

        changes = test_avro.records(topics, f"{db.name}.{db.name}.orders", registry)
        boundaries = test_avro.records(topics, f"{db.name}.transaction", registry)
    assert [
        (
            key["__dbz__physicalTableIdentifier"][-1],
            value["after"]["code"],
            (value["transaction"] or {}).get("total_order"),
        )
        for key, value in changes
    ] == [("1", "a", None), ("1", "d", 2), ("2", "b", None), ("2", "c", 1)]
    assert [(value["status"], value["event_count"]) for _, value in boundaries] == [
        ("BEGIN", None),
        ("END", 2),
    ]


@pytest.mark.slow
def test_row_that_moves_between_routed_shards_stays_in_their_topic(cdc, db):
    db.execute_all(*(f"CREATE TABLE orders_{n} {COLUMNS}" for n in (0, 1, 2)))
    db.execute("INSERT INTO orders_1 VALUES (1, 'a')")
    options = "--flatten", "--route", SHARDS
    cdc.drain(*options)
    db.execute("DROP TABLE orders_0")
    for source, target in [(1, 2), (2, 1), (1, 2), (2, 1)]:
        db.execute_all(f"DELETE FROM orders_{source}", f"INSERT INTO orders_{target} VALUES (1, 'a')")

    cdc.drain(*options)

    assert [value for _, value in records(cdc, cdc.topic("orders"))] == [
        *[{"id": 1, "code": "a"}, None] * 4,
        {"id": 1, "code": "a"},
    ]


@pytest.mark.slow
def test_relays_of_two_shards_can_merge_but_not_route_into_one_topic(cdc, make_capture, db, name):
    create_shards(db)
    other = make_capture(db, f"{name}-2")
    cdc.drain("--table", "orders_1", "--merge", SHARDS)

    refusal = other.refusal("--table", "orders_2", "--route", SHARDS)
    other.drain("--table", "orders_2", "--merge", SHARDS)

    assert f"{cdc.topic('orders')} is written by another `relay cdc`" in refusal
    assert len(records(cdc, cdc.topic("orders"))) == 2


@pytest.mark.slow
def test_transaction_is_counted_on_after_its_relay_is_killed(cdc, db):
    rows = 60_000
    db.execute_all(f"CREATE TABLE t {COLUMNS}", f"SET cte_max_recursion_depth = {rows}")
    options = "--transaction-metadata", "--topic-prefix", db.name, "--flatten", "--add-field", "total_order:n"
    cdc.drain(*options)
    numbers = f"WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {rows})"
    db.execute(f"INSERT INTO t {numbers} SELECT n, '' FROM s")
    relay = cdc.start(*options)
    wait_until(lambda: "transaction" in cdc.position(), "a part of the transaction", interval=0)
    relay.kill()

    cdc.drain(*options)

    counted = sorted((row["id"], row["n"]) for _, row in records(cdc, f"{db.name}.{db.name}.t"))
    assert counted == [(n, n) for n in range(1, rows + 1)]
    boundaries = [(each["status"], each["event_count"]) for _, each in records(cdc, f"{db.name}.transaction")]
    assert boundaries == [("BEGIN", None), ("END", rows)]
    assert "transaction" not in cdc.position()


@pytest.mark.slow
@pytest.mark.parametrize("options", [["--flatten"], ["--format", "debezium-schemas"]], ids=" ".join)
def test_reshaped_record_that_is_too_large_is_traced_to_its_row(cdc, db, topics, options):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, body LONGBLOB)")
    topics.create(cdc.topic("t"), config={"max.message.bytes": "20000"})
    cdc.drain(*options)
    db.execute_all("INSERT INTO t VALUES (1, 'a')", "INSERT INTO t VALUES (2, REPEAT('x', 30000))")
    db.execute("UPDATE t SET body = CONCAT(" + "RANDOM_BYTES(1024), " * 40 + "'') WHERE id = 2")

    message = cdc.refusal(*options)

    assert f'It is the row {{"id":2}} of {db.name}.t.' in message
    assert len(records(cdc, cdc.topic("t"))) >= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--add-field", "op"], "Add --flatten."),
        (["--flatten", "--add-field", "transaction.id"], "only with --transaction-metadata"),
        (["--table-topic-template", "{schema}.{table}"], "cannot name topics"),
        (["--key-columns", "orders_1:coed"], "--key-columns names coed, but"),
        (["--route", ".*=>relay.orders"], "would go to 'relay.orders'"),
    ],
)
def test_options_that_do_not_fit_are_refused(cdc, db, options, message):
    create_shards(db)

    assert message in cdc.refusal(*options)
    assert cdc.topics.names(f"cdc.{db.name}") == []
