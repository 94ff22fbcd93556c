"""What the schema topic says after DDL that keeps values, also across a restart in the middle of it."""

from dataclasses import replace

import orjson
import pytest

from relay.model.evolution import row_upgrade
from tests.support.generations import StoreRig, schema_of

ORDERS = ("shop", "orders")


def published(*columns, **options):
    rig = StoreRig(**options)
    rig.store.observe(ORDERS, schema_of(ORDERS, *columns))
    rig.store.finish_scan(ORDERS)
    rig.settle()
    return rig


def versions(rig):
    return {orjson.loads(value)["version"] for _, value in rig.messages}


def test_version_2_is_written_only_once_a_column_has_changed():
    rig = published("a")
    rig.alter(ORDERS, "MODIFY a INT COMMENT 'x', ADD b INT")
    rig.alter(ORDERS, "RENAME COLUMN b TO c")
    rig.store.observe(ORDERS, schema_of(ORDERS, "a", "c"))
    rig.settle()
    assert versions(rig) == {1}

    rig.alter(ORDERS, "DROP a")
    rig.store.observe(ORDERS, schema_of(ORDERS, "c"))
    rig.settle()
    assert [orjson.loads(value)["version"] for _, value in rig.messages[-2:]] == [2, 2]


def test_column_that_takes_a_dropped_name_does_not_get_its_values():
    rig = published("a")
    first = rig.store.live[ORDERS]
    rig.alter(ORDERS, "DROP a")
    rig.settle()
    rig.restart()
    rig.alter(ORDERS, "ADD a INT DEFAULT 7")

    last = rig.store.observe(ORDERS, schema_of(ORDERS, "a"))

    upgrade = row_upgrade(rig.store.schema(first), rig.store.schema(last), last.fills)
    assert (last.number, upgrade({"id": 1, "a": 5})) == (first.number, {"id": 1, "a": 7})


@pytest.mark.parametrize("seen", [{"type": "bigint"}, {"nullable": False}, {"name": "c"}])
def test_columns_that_the_statements_do_not_explain_begin_a_generation(seen):
    rig = published("a")
    first = rig.store.live[ORDERS]
    rig.alter(ORDERS, "RENAME COLUMN a TO b")
    schema = schema_of(ORDERS, "b")

    last = rig.store.observe(
        ORDERS, replace(schema, columns=(schema.columns[0], replace(schema.columns[1], **seen)))
    )

    assert (last.number > first.number, last.needs_rows, last.version) == (True, True, 1)


def test_excluded_column_that_took_a_published_name_stays_out_after_a_restart():
    excluding = {"excluded_columns": ("orders.password",)}
    rig = published("note", "password", **excluding)
    rig.alter(ORDERS, "RENAME COLUMN note TO remark, RENAME COLUMN password TO note")
    rig.settle()
    rig.restart(**excluding)

    generation = rig.store.observe(ORDERS, schema_of(ORDERS, "remark", "note"))

    assert [each.name for each in rig.store.schema(generation).columns] == ["id", "remark"]
