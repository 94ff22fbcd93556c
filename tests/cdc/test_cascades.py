import pytest

from scripts.servers.mysql import DEFAULT_VERSION
from tests.support.advice import paste_sql
from tests.support.waiting import wait_until

SERVER_LOGS_CASCADES = DEFAULT_VERSION == "9"


def unless_logged(*tables):
    return set() if SERVER_LOGS_CASCADES else set(tables)


def create_family(db):
    db.execute_all(
        "CREATE TABLE parent (id INT PRIMARY KEY, code INT UNIQUE, note INT)",
        "CREATE TABLE child (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES parent (id)"
        " ON DELETE CASCADE ON UPDATE CASCADE)",
        "CREATE TABLE grandchild (id INT PRIMARY KEY, c INT, FOREIGN KEY (c) REFERENCES child (id)"
        " ON DELETE SET NULL)",
        "CREATE TABLE coded (id INT PRIMARY KEY, code INT, FOREIGN KEY (code) REFERENCES parent (CODE)"
        " ON UPDATE CASCADE)",
        "INSERT INTO parent VALUES (1, 1, 0), (2, 2, 0), (3, 3, 0)",
        "INSERT INTO child VALUES (1, 1), (2, 2), (3, 3)",
        "INSERT INTO grandchild VALUES (1, 1), (2, 2), (3, 3)",
        "INSERT INTO coded VALUES (1, 3)",
    )


@pytest.fixture
def family(db):
    create_family(db)


def renewed_by(cdc, *statements, options=()):
    before = cdc.generations()
    cdc.db.execute_all(*statements)
    cdc.drain(*options)
    return {
        table
        for table, each in cdc.generations().items()
        if each["number"] != before.get(table, each)["number"]
    }


@pytest.mark.slow
def test_only_tables_that_a_cascade_may_reach_get_a_snapshot(cdc, family):
    cdc.drain()

    assert renewed_by(cdc, "UPDATE parent SET note = 1", "DELETE FROM grandchild WHERE id = 3") == set()
    assert renewed_by(cdc, "UPDATE parent SET id = 9 WHERE id = 2") == unless_logged("child")
    assert renewed_by(cdc, "DELETE FROM parent WHERE id = 1") == unless_logged("child", "grandchild")
    cdc.assert_equal("parent", "child", "grandchild", "coded")


@pytest.mark.slow
def test_cascade_from_a_table_that_is_not_captured_is_followed_unless_ignored(cdc, family):
    options = ("--table", "coded", "--table", "grandchild")
    cdc.drain(*options)

    changes = ("UPDATE parent SET code = 8 WHERE id = 3", "DELETE FROM parent WHERE id = 1")
    assert renewed_by(cdc, *changes, options=options) == unless_logged("coded", "grandchild")
    cdc.assert_equal("coded", "grandchild")
    assert (
        renewed_by(cdc, "DELETE FROM parent WHERE id = 2", options=(*options, "--cascades", "ignore"))
        == set()
    )


@pytest.mark.parametrize("change", ["DELETE FROM events", "UPDATE events SET id = 2"])
@pytest.mark.slow
def test_cascade_from_a_routed_outbox_is_followed(cdc, db, change):
    db.execute_all(
        "CREATE TABLE events (id INT PRIMARY KEY, aggregatetype TEXT, aggregateid TEXT, payload TEXT)",
        "CREATE TABLE receipts (id INT PRIMARY KEY, e INT, FOREIGN KEY (e) REFERENCES events (id)"
        " ON DELETE CASCADE ON UPDATE CASCADE)",
        "INSERT INTO events (id) VALUES (1)",
        "INSERT INTO receipts VALUES (1, 1)",
    )
    options = ("--outbox-table", "events")
    cdc.drain(*options)

    assert renewed_by(cdc, change, options=options) == unless_logged("receipts")
    cdc.assert_equal("receipts")


@pytest.mark.parametrize(
    "ddl", ["ALTER TABLE child DROP FOREIGN KEY child_ibfk_1", "RENAME TABLE parent TO former"]
)
def test_cascade_is_followed_although_its_foreign_key_has_since_changed(cdc, family, ddl):
    cdc.drain()

    renewed_by(cdc, "DELETE FROM parent WHERE id = 1", ddl)

    cdc.assert_equal("child", "grandchild")


def test_running_relay_learns_a_new_foreign_key_and_repeats_the_snapshot(cdc, db):
    db.execute_all(
        "CREATE TABLE tree (id INT PRIMARY KEY, up INT)",
        "INSERT INTO tree VALUES (1, NULL), (2, 1), (3, NULL), (4, 3)",
    )
    cdc.start("--cascades", "snapshot")
    cdc.wait_until_whole("tree")
    db.execute("ALTER TABLE tree ADD FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE")

    for root, left in ((1, [(3,), (4,)]), (3, [])):
        before = cdc.generation("tree")["number"]
        db.execute("DELETE FROM tree WHERE id = %s", [root])
        if SERVER_LOGS_CASCADES:
            wait_until(lambda left=left: sorted(cdc.fold("tree")) == left, "the cascaded deletes")
        else:
            cdc.wait_until_whole("tree", after=before)
            assert sorted(cdc.fold("tree")) == left


@pytest.mark.slow
@pytest.mark.parametrize("version", ["8.0", "9"])
def test_cascades_add_up_on_other_versions(make_capture, make_db, own_mysql, version):
    db = make_db(server=own_mysql(version=version))
    cdc = make_capture(db)
    create_family(db)
    cdc.drain()

    renewed = renewed_by(cdc, "DELETE FROM parent WHERE id = 1", "UPDATE parent SET code = 8 WHERE id = 3")

    assert renewed == (set() if version == "9" else {"child", "grandchild", "coded"})
    cdc.assert_equal("parent", "child", "grandchild", "coded")


@pytest.mark.slow
def test_cascade_is_followed_on_a_newer_replica_of_a_primary_that_does_not_log_it(
    make_capture, make_db, own_mysql
):
    primary, replica = own_mysql(version="8.4"), own_mysql(version="9")
    replica.follow(primary)
    db = make_db(server=primary)
    cdc = make_capture(db)
    cdc.url = replica.url(db.name)
    create_family(db)
    replica.catch_up(primary)
    cdc.drain()

    db.execute("DELETE FROM parent WHERE id = 1")
    replica.catch_up(primary)
    cdc.drain()

    cdc.assert_equal("parent", "child", "grandchild")


def test_parent_that_the_user_cannot_see_stops_since_cascades_may_pass_through_it(cdc, db, family):
    grants = ["REPLICATION SLAVE, REPLICATION CLIENT ON *.*", "SELECT ON grandchild"]
    cdc.url = db.user(*grants, "REFERENCES ON parent")
    message = cdc.refusal("--table", "grandchild")
    assert f"GRANT REFERENCES ON `{db.name}`.`child` TO" in message

    paste_sql(db, message)
    cdc.drain("--table", "grandchild")
    renewed_by(cdc, "DELETE FROM parent WHERE id = 1", options=("--table", "grandchild"))

    cdc.assert_equal("grandchild")
