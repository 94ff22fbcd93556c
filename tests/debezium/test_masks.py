import pytest

from tests.debezium.harness import NAME, WITH_SCHEMAS, Case

pytestmark = pytest.mark.slow

SALT = "CzQMA0cB5K"
COLUMNS = "id INT PRIMARY KEY, " + ", ".join(
    f"{name}_short VARCHAR(20), {name}_long VARCHAR(200) NOT NULL, {name}_fixed CHAR(12), {name}_text TEXT"
    for name in ("m", "t", "a", "b", "c")
)
TEXTS = ["'ann@example.org'", "''", "'é😀ж\\0 x😀'", "'ab cd'"]


def insert(first):
    rows = [", ".join([text] * 20) for text in TEXTS] + [", ".join(["NULL, 'x', NULL, NULL"] * 5)]
    return "INSERT INTO people VALUES " + ", ".join(f"({n}, {row})" for n, row in enumerate(rows, first))


def case(connector=()):
    return Case(
        [f"CREATE TABLE people ({COLUMNS})", insert(1)],
        [insert(11), "UPDATE people SET m_long = 'new', a_long = 'new'", "DELETE FROM people WHERE id = 1"],
        connector={
            "column.mask.with.15.chars": f"{NAME}.people.m_.*",
            "column.truncate.to.3.chars": f"{NAME}.people.t_.*",
            f"column.mask.hash.SHA-256.with.salt.{SALT}": f"{NAME}.people.a_.*",
            f"column.mask.hash.v2.SHA-256.with.salt.{SALT}": f"{NAME}.people.b_.*",
            f"column.mask.hash.v2.MD5.with.salt.{SALT}": f"{NAME}.people.c_.*",
            **dict(connector),
        },
    )


def test_masks_truncations_and_hashes_equal_debeziums(comparison, relay):
    relay.env["RELAY_HASH_SALT"] = SALT

    comparison.assert_equal(case())


def test_schemas_mark_masked_columns_as_debeziums_do(comparison, relay):
    relay.env["RELAY_HASH_SALT"] = SALT

    comparison.assert_equal(case(WITH_SCHEMAS))
