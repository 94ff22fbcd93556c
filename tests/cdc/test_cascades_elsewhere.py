"""Cascades are published once on any server, and cost no more on a crowded one."""

import pytest

from tests.cdc.plain_consumer import assert_exact, catch_up, renewed, start_live
from tests.cdc.test_cascade_records import FAMILY, SHOP, after, with_writers

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "server",
    [
        pytest.param({"version": "9"}, id="logged"),
        pytest.param({"version": "9", "options": {"innodb_native_foreign_keys": "ON"}}, id="native"),
        pytest.param({"options": {"gtid_mode": "OFF"}}, id="no-gtids"),
    ],
)
def test_plain_consumer_follows_concurrent_writers_exactly(make_capture, make_db, own_mysql, server):
    db = make_db(server=own_mysql(**server))
    cdc = make_capture(db)
    db.execute_all(*FAMILY)
    start_live(cdc)

    with_writers(db, 1, after(8))
    catch_up(cdc)

    assert renewed(cdc) == set()
    assert_exact(cdc, *"abcd")
    assert "d" in {each.op for each in cdc.changes("b")}


def test_migration_of_many_tenants_reads_only_the_keys_concerned(make_capture, make_db, own_mysql):
    db = make_db(server=own_mysql(options={"log_output": "TABLE"}))
    cdc = make_capture(db)
    tenants = [*(f"tenant{number}" for number in range(299)), db.name]
    for tenant in tenants:
        db.execute_all(f"CREATE DATABASE IF NOT EXISTS {tenant}", f"USE {tenant}", *SHOP)
    start_live(cdc)

    db.execute("SET GLOBAL general_log = ON")
    db.execute_all(*(f"ALTER TABLE {tenant}.orders ADD more INT" for tenant in tenants))
    db.execute("ALTER TABLE orders DROP note")
    catch_up(cdc)
    db.execute("SET GLOBAL general_log = OFF")

    [query] = db.column(
        "SELECT argument FROM mysql.general_log WHERE argument LIKE '%referential_constraints%'"
    )
    assert f"constraint_schema = '{db.name}'".encode() in query
    assert renewed(cdc) == set()
