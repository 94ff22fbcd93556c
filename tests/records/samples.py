"""For each column type: SQL values, each with its spelling in the `json` format."""

from base64 import b64encode


def b64(raw):
    return b64encode(raw).decode()


def numbers(*values):
    return [(repr(value), value) for value in values]


def texts(*values):
    return [(f"_utf8mb4 x'{value.encode().hex()}'", value) for value in values]


def decimals(*values):
    return [(value, value) for value in values]


def blobs(*values):
    return [(f"x'{value.hex()}'", b64(value)) for value in values]


def times(*values):
    return [(f"'{value.removesuffix('Z')}'", value) for value in values]


def raw_text(hexadecimal, text):
    return f"x'{hexadecimal}'", {"text": text, "base64": b64(bytes.fromhex(hexadecimal))}


def labels(count):
    return ",".join(f"'m{number}'" for number in range(count))


POINT = "AQEAAAAAAAAAAADwPwAAAAAAAABA"
LINE = "AQIAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAPA/AAAAAAAA8D8="
AWKWARD = "".join(map(chr, range(128))) + '\\u0041 \\f ","' + "%s é😀\u2028"

SAMPLES = {
    "TINYINT": numbers(-128, 0, 127),
    "TINYINT UNSIGNED": numbers(0, 255),
    "SMALLINT": numbers(-32768, 32767),
    "SMALLINT UNSIGNED": numbers(65535),
    "MEDIUMINT": numbers(-(2**23), -1, 2**23 - 1),
    "MEDIUMINT UNSIGNED": numbers(2**24 - 1),
    "INT": numbers(-(2**31), 2**31 - 1),
    "INT(8) UNSIGNED ZEROFILL": numbers(0, 12, 2**32 - 1),
    "BIGINT": numbers(-(2**63), 2**63 - 1),
    "BIGINT UNSIGNED": numbers(0, 2**63 - 1, 2**64 - 1),
    "FLOAT": [*numbers(0.1, 16777216.0, 1.4013e-45, -1.5), ("-0e0", -0.0), ("3.4028234e38", 3.4028235e38)],
    "FLOAT(7,2) UNSIGNED": numbers(0.0, 12345.67),
    "DOUBLE": [*numbers(0.1, 1.0, 5e-324, 1.7976931348623157e308, 0.30000000000000004), ("-0e0", -0.0)],
    "DOUBLE(10,3)": numbers(-1234.567),
    "DECIMAL(10,2)": decimals("12.50", "0.00", "-0.01", "1.28", "-1.28", "99999999.99", "-99999999.99"),
    "DECIMAL(7,2) ZEROFILL": decimals("1.50", "0.00"),
    "DECIMAL(1,0)": decimals("0", "-9"),
    "DECIMAL(9,9)": decimals("0.000000001", "-0.999999999"),
    "DECIMAL(65,0)": decimals("9" * 65, "-" + "9" * 65, "1000000000"),
    "DECIMAL(65,30) UNSIGNED": decimals("9" * 35 + "." + "9" * 30, "0." + "0" * 29 + "1"),
    "BIT(1)": numbers(0, 1),
    "BIT(9)": numbers(0, 1, 511),
    "BIT(64)": numbers(2**64 - 1, 2**63),
    "YEAR": numbers(0, 1901, 2155),
    "DATE": times("2024-05-01", "0000-00-00", "2024-00-00", "2023-02-30", "0050-01-01", "9999-12-31"),
    "DATETIME": times("2024-03-31T02:30:00", "0000-00-00T00:00:00", "1969-12-31T23:59:59"),
    "DATETIME(1)": times("2024-05-01T10:00:00.5", "1000-01-01T00:00:00.0"),
    "DATETIME(3)": times("2024-05-01T10:00:00.120", "1969-12-31T23:59:59.999"),
    "DATETIME(4)": times("2024-05-01T10:00:00.0012"),
    "DATETIME(6)": times("9999-12-31T23:59:59.999999", "0000-00-00T00:00:00.000000"),
    "TIMESTAMP": times("1970-01-01T00:00:01Z", "2038-01-19T03:14:07Z", "0000-00-00T00:00:00Z"),
    "TIMESTAMP(2)": times("2024-10-27T00:30:00.10Z", "2024-10-27T01:30:00.00Z", "0000-00-00T00:00:00.00Z"),
    "TIMESTAMP(6)": times("2024-05-01T10:00:00.000001Z", "2024-05-01T10:00:00.120000Z"),
    "TIME": times("00:00:00", "-838:59:59", "838:59:59", "-00:00:01"),
    "TIME(1)": times("-838:59:58.5", "-00:00:00.1", "01:02:03.0"),
    "TIME(4)": times("-00:00:01.0001", "-12:00:00.0000"),
    "TIME(6)": times("-00:00:00.000001", "100:00:00.999999"),
    "CHAR(0)": texts(""),
    "CHAR(10)": [*texts("", " a", "😀" * 10), ("'a  '", "a")],
    "CHAR(255)": texts("😀" * 255, "x"),
    "CHAR(3) CHARSET utf16": [*texts("😀é"), ("'a '", "a")],
    "CHAR(70) CHARSET utf32": texts("a\0", ""),
    "VARCHAR(63)": texts("", "a ", "null"),
    "VARCHAR(300) COLLATE utf8mb4_bin": texts(AWKWARD),
    "VARCHAR(9) CHARSET utf8mb3": texts("žluť"),
    "VARCHAR(9) CHARSET latin1": [*texts("é", "plain"), ("x'8081'", "€\x81")],
    "VARCHAR(9) CHARSET cp1250": [*texts("žluť"), raw_text("6181", "a\ufffd")],
    "VARCHAR(9) CHARSET cp932": [*texts("日本≒"), raw_text("8790", "≒")],
    "VARCHAR(9) CHARSET ucs2": [*texts("é"), raw_text("d800", "\ufffd")],
    "TINYTEXT": texts("", "x" * 255),
    "TEXT CHARSET utf16le": texts("😀" * 1000),
    "MEDIUMTEXT": texts("é" * 40_000),
    "LONGTEXT": texts("", AWKWARD),
    "BINARY(4)": [*blobs(b"a\0\0\0", b"\0\0\0\0", b"\0a  "), ("'a'", b64(b"a\0\0\0"))],
    "VARBINARY(256)": blobs(b"", b"\0", bytes(range(256))),
    "TINYBLOB": blobs(b"", b"\xff\xfe"),
    "BLOB": blobs(b"\x80" * 300),
    "MEDIUMBLOB": blobs(b"\0" * 70_000),
    "LONGBLOB": blobs(b"", b"x"),
    "ENUM('a','b c','it''s \\\\ 100%','é')": [*texts("a", "b c", "it's \\ 100%", "é"), ("'0'", "")],
    "ENUM('2','0','') CHARSET latin1": [*texts("2", "0", ""), ("'00'", 0)],
    "ENUM('é','日') CHARSET utf16": [*texts("é", "日"), ("CONVERT('0' USING utf16)", "")],
    f"ENUM({labels(300)})": texts("m0", "m299"),
    "SET('a','b','é') CHARSET latin1": texts("", "a", "a,é"),
    "SET('','a')": [("0", ""), ("1", 1), ("2", "a")],
    f"SET({labels(20)})": texts("m0,m19"),
    f"SET({labels(64)})": texts("m0,m63", "m63"),
    "JSON": texts("null", "{}", '"x"', '{"a": [1, 2.5, true, null], "bb": {"c": "é\\n"}}'),
    "GEOMETRY": [("ST_GeomFromText('LINESTRING(0 0,1 1)', 3857)", {"wkb": LINE, "srid": 3857})],
    "POINT": [("POINT(1, 2)", {"wkb": POINT, "srid": 0})],
    "GEOMETRYCOLLECTION": [
        ("ST_GeomFromText('GEOMETRYCOLLECTION EMPTY')", {"wkb": "AQcAAAAAAAAA", "srid": 0})
    ],
}


def fill(session, table, samples, nullable=True):
    """One column for each type. Returns the rows that the records should hold."""
    null = "NULL" if nullable else "NOT NULL"
    columns = ", ".join(f"c{index} {kind} {null}" for index, kind in enumerate(samples))
    session.execute(f"CREATE TABLE {table} (id INT PRIMARY KEY, {columns})")
    return insert(session, table, samples, nullable)


def insert(session, table, samples, nullable=True, first_id=0):
    rows = sample_rows(samples, nullable, first_id)
    for sql, _ in rows:
        session.execute(f"INSERT INTO {table} VALUES ({sql})")
    return [values for _, values in rows]


def sample_rows(samples, nullable=True, first_id=0):
    """Enough rows to use every sample. Each is its SQL values, and the row that its record should hold."""
    choices = [[*values, *[("NULL", None)] * nullable] for values in samples.values()]
    rows = []
    for number in range(max(map(len, choices))):
        picked = [values[number % len(values)] for values in choices]
        row = {"id": first_id + number} | {f"c{i}": value for i, (_, value) in enumerate(picked)}
        rows.append((f"{first_id + number}, {', '.join(sql for sql, _ in picked)}", row))
    return rows
