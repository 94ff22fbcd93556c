"""A filter chooses the same rows in the relay, in `verify`, and as a plain WHERE."""

import random

import pytest

from relay.formats.conditions import BadCondition, bind, parse
from relay.formats.envelope import RecordOptions
from relay.formats.row_filter import FilterRows
from relay.mysql.catalog import read_schema
from relay.mysql.database import Database
from relay.mysql.scan import TableScan
from relay.mysql.sql import SESSION_SETTINGS
from relay.verify.privacy import condition_sql

TEXTS = ["'a'", "'A'", "'ab'", "'a%b'", "''", "'Ж'", "'ж😀'", "'a\\nb'", "'it''s'", "'a.*'", "'a\\\\b'"]
COLUMNS = {
    "i BIGINT UNSIGNED": ["0", "1", "18446744073709551615", "18446744073709551614"],
    "d DECIMAL(30,2)": ["-1.5", "0", "0.10", "1000000000000000000000000000.01"],
    "f DOUBLE": ["0.1", "-2", "0"],
    "y YEAR": ["1999", "2024"],
    "b BIT(9)": ["0", "1", "300"],
    "day DATE": ["'2024-05-01'", "'0050-01-01'"],
    "dt DATETIME(3)": ["'2024-05-01'", "'2024-05-01 10:00:00.5'", "'2024-05-01 10:00'"],
    "ts TIMESTAMP": ["'2024-05-01'", "'2024-05-01 00:00:01'"],
    "ci VARCHAR(9)": TEXTS,
    "cs TEXT COLLATE utf8mb4_0900_bin": TEXTS,
    "l VARCHAR(9) CHARACTER SET latin1": ["'é'", "'É'", "'x'"],
    "e ENUM('b', 'a')": ["'a'", "'b'"],
}
PATTERNS = ["'a%'", "'%b'", "'_'", "'%a%b%'", "'a\\%b'", "'a_b'", "'%'", "'ж_'"]


def condition(chance, depth=0):
    if depth < 2 and chance.random() < 0.5:
        one, other = condition(chance, depth + 1), condition(chance, depth + 1)
        return chance.choice([f"({one} AND {other})", f"{one} OR {other}", f"NOT ({one})"])
    definition, values = chance.choice(list(COLUMNS.items()))
    name, one, other = definition.split()[0].upper(), chance.choice(values), chance.choice(values)
    forms = [f"= {one}", f"!= {one}", f"IN ({one}, {other})", f"NOT IN ({one})", "IS NULL", "IS NOT NULL"]
    if name in ("CI", "CS"):
        forms += [f"{word} {chance.choice(PATTERNS)}" for word in ("LIKE", "NOT LIKE") * 3]
    elif name not in ("L", "E"):
        forms += [f"< {one}", f">= {one}", f"BETWEEN {one} AND {other}", f"NOT BETWEEN {one} AND {other}"]
        if chance.random() < 0.2:
            return f"{one} <= `{name}`"
    return f"{name} {chance.choice(forms)}"


@pytest.fixture
def choose(db):
    """The ids that a condition gives: in the relay, in `verify`, and in MySQL."""
    with Database.from_url(db.url).connect() as session:
        session.execute(SESSION_SETTINGS)

        def choose(text):
            schema = read_schema(session, db.name, "t")
            scan = TableScan(schema, RecordOptions(transforms=(FilterRows(parse(text)),)))
            keys = scan.read(session, None, 1000, 1 << 20).encoded.keys
            wheres = condition_sql(bind(parse(text), schema), schema), text
            selected = (session.rows(f"SELECT id FROM t WHERE {each} ORDER BY id") for each in wheres)
            return [int(key[6:-1]) for key in keys], *([n for (n,) in found] for found in selected)

        choose.session = session
        yield choose


def test_random_conditions_mean_the_same_everywhere(db, choose):
    chance = random.Random(16)
    db.execute(f"CREATE TABLE t (id SERIAL PRIMARY KEY, {', '.join(COLUMNS)})")
    rows = (", ".join(chance.choice([*each, "NULL"]) for each in COLUMNS.values()) for _ in range(60))
    choose.session.execute("INSERT INTO t VALUES " + ", ".join(f"(NULL, {row})" for row in rows))

    for text in (condition(chance) for _ in range(150)):
        ours, verified, plain = choose(text)

        assert ours == verified == plain, text


def test_relay_and_verify_agree_where_a_plain_where_is_looser(db, choose):
    db.execute("CREATE TABLE t (id SERIAL PRIMARY KEY, s VARCHAR(9), f FLOAT, day DATE NOT NULL)")
    choose.session.execute("INSERT INTO t VALUES (1, 'é', 0.1, '0000-00-00'), (2, 'E', 1, '2024-02-30')")

    for text, ids in ("s = 'e'", [2]), ("f = 0.1", [1]), ("day IS NULL", []), ("day > '2024-02-29'", [2]):
        assert choose(text)[:2] == (ids, ids), text


@pytest.mark.parametrize(
    "text",
    [
        *("a = b", "SLEEP(1)", "a = 1; DROP TABLE t", "a IN (SELECT 1)", "a = NULL", "a + 1 = 2", "a = 'x"),
        *("1 = 1", "t.a = 1", "a = @b", "a LIKE 'x' ESCAPE '!'", "a = 1 LIMIT 1", "a = 1e999", "a = -'1'"),
        *("a == 1 b", "-- only a comment", "a = 1 /*! AND b = 2 */", "a = 1;"),
        pytest.param("(" * 2000 + "a" + ")" * 2000, id="deep"),
        pytest.param("a OR " * 3000 + "a", id="long"),
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(BadCondition):
        parse(text)
