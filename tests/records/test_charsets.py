"""Every code of every character set that the server has."""

import pytest

from relay.formats.values import column_bytes, from_stored
from relay.model.charsets import UNICODE, charset
from relay.model.schema import Column
from scripts.charset_tables import characters


def test_each_character_is_the_servers_and_its_bytes_come_back(db):
    connection = db.connect()
    for name, width in db.query("SELECT character_set_name, maxlen FROM information_schema.character_sets"):
        assert charset(name).width == width
        if name in UNICODE or name == "binary":
            continue
        column = Column("c", "varchar", collation=f"{name}_bin")
        spell = from_stored(column)
        expected = characters(connection, name)
        values = {code: spell(code) for code in expected}

        assert {c: v if isinstance(v, str) else v["text"] for c, v in values.items()} == expected, name
        assert all(column_bytes(column, value) == code for code, value in values.items()), name
        assert charset(name).decode(b"".join(expected)) == "".join(expected.values()), name
        # Only a second code for the same character needs its bytes spelled out.
        assert sum(isinstance(v, str) for v in values.values()) == len(set(expected.values())), name


def test_table_of_every_collation_has_one_schema(bench, db):
    collations = db.column("SELECT collation_name FROM information_schema.collations")
    columns = ", ".join(f"c{index} VARCHAR(2) COLLATE `{name}`" for index, name in enumerate(collations))
    bench.session.execute(f"CREATE TABLE t (id INT PRIMARY KEY, {columns})")
    bench.session.execute(f"INSERT INTO t VALUES (1{', _utf8mb4 0x61' * len(collations)})")

    [row] = bench.check()

    assert set(row.values()) == {1, "a", "YQ=="}


@pytest.mark.parametrize("single_byte", ["latin1", "cp1250", "swe7", "dec8", "tis620", "armscii8"])
def test_every_byte_survives_in_a_single_byte_character_set(bench, single_byte):
    bench.session.execute(f"CREATE TABLE t (id INT PRIMARY KEY, c VARCHAR(3) CHARSET {single_byte})")
    bench.session.execute("INSERT INTO t VALUES " + ",".join(f"({n}, x'61{n:02x}')" for n in range(256)))

    assert len(bench.check()) == 256
