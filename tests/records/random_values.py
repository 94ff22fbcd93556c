"""Random column types, each with a source of random SQL values."""

import struct
from functools import partial

ALPHABETS = {
    "utf8mb4": "aZ \0\n\\\"'%é日😀",
    "utf8mb3": "aZ é日",
    "latin1": "aZ é€\x81",
    "ascii": 'aZ "\t',
    "utf16": "aZ é😀",
    "utf32": "aZ é😀",
    "ucs2": "aZ é日",
    "cp1251": "aZ жЯ",
    "gbk": "aZ \\中文",
    "gb18030": "aZ 中😀€",
    "cp932": "aZ \\表ソ①",
    "ujis": "aZ 日ｱ",
    "euckr": "aZ 한글",
    "big5": "aZ 功許",
}


def text(rng, length, charset="utf8mb4"):
    characters = "".join(rng.choices(ALPHABETS[charset], k=rng.choice([0, length, rng.randint(0, length)])))
    return f"_utf8mb4 x'{characters.encode().hex()}'"


def digits(rng, count):
    return "".join(rng.choices(rng.choice(["0123456789", "09", "0001"]), k=count))


def decimal(rng, precision, scale):
    return f"{rng.choice('+-')}0{digits(rng, precision - scale)}.{digits(rng, scale)}"


def real(rng, code="d"):
    while True:
        (number,) = struct.unpack(code, rng.randbytes(struct.calcsize(code)))
        if abs(number) < float("inf"):
            return f"{rng.choice([number, round(rng.uniform(-1000, 1000), 2)]):.17e}"


def day(rng):
    year = rng.choice([0, 1, 1969, 9999, rng.randrange(10_000)])
    return f"{year:04}-{rng.randint(0, 12):02}-{rng.randint(0, 31):02}"


def clock(rng, scale, hours=24):
    return (
        f"{rng.randrange(hours):02}:{rng.randrange(60):02}:{rng.randrange(60):02}.{digits(rng, scale) or 0}"
    )


def document(rng, depth=3):
    size = rng.randrange(5)
    if depth and rng.random() < 0.3:
        return f"JSON_ARRAY({', '.join(document(rng, depth - 1) for _ in range(size))})"
    if depth and rng.random() < 0.5:
        return f"JSON_OBJECT({', '.join(f'{text(rng, 2)}, {document(rng, depth - 1)}' for _ in range(size))})"
    scalars = [
        *("'null'", "TRUE", "FALSE", real(rng), decimal(rng, size * 7 + 1, rng.randint(0, size * 7))),
        *(f"JSON_QUOTE({text(rng, 6)})", f"JSON_QUOTE({text(rng, 90)})", f"TIME'-{clock(rng, 6, 800)}'"),
        str(rng.randint(-(2 ** (size * 15)), 2 ** (size * 16) - 1)),
    ]
    return f"CAST({rng.choice(scalars)} AS JSON)"


def column(rng, for_key=False):
    """(type, function that gives a value)."""
    name, bits = rng.choice(
        [("TINYINT", 8), ("SMALLINT", 16), ("MEDIUMINT", 24), ("INT", 32), ("BIGINT", 64)]
    )
    precision, scale, width = rng.randint(1, 65), rng.randint(0, 6), rng.randint(1, 64)
    places = rng.randint(0, min(precision, 30))
    charset, length = rng.choice(list(ALPHABETS)), rng.choice([1, 5, 63, 64, 85, 86, 128])
    members = ",".join(f"'m{63 - number}'" for number in range(width))

    def blob():
        return f"x'{bytes(rng.choices([0, 32, 97, 254, 255], k=rng.randint(0, length))).hex()}'"

    def timestamp():
        return f"FROM_UNIXTIME({rng.randrange(1, 2**31 - 1)}.{digits(rng, scale) or 0})"

    choices = [
        (name, lambda: rng.randrange(-(2 ** (bits - 1)), 2 ** (bits - 1))),
        (f"{name} UNSIGNED", lambda: rng.getrandbits(bits)),
        (f"DECIMAL({precision},{places})", partial(decimal, rng, precision, places)),
        ("FLOAT", partial(real, rng, "f")),
        ("DOUBLE", partial(real, rng)),
        (f"BIT({width})", lambda: rng.getrandbits(width)),
        ("YEAR", lambda: rng.choice([0, rng.randint(1901, 2155)])),
        ("DATE", lambda: f"'{day(rng)}'"),
        (f"DATETIME({scale})", lambda: f"'{day(rng)} {clock(rng, scale)}'"),
        (f"TIMESTAMP({scale})", timestamp),
        (f"TIME({scale})", lambda: f"'{rng.choice(' -')}{clock(rng, scale, rng.choice([1, 838]))}'"),
        (f"CHAR({length}) CHARSET {charset}", partial(text, rng, length, charset)),
        (f"VARCHAR({length}) CHARSET {charset}", partial(text, rng, length, charset)),
        (f"BINARY({length})", blob),
        (f"VARBINARY({length * 2})", blob),
        (
            f"ENUM({members}) CHARSET {charset}",
            lambda: rng.randint(0, width) or f"CONVERT('0' USING {charset})",
        ),
        (f"SET({members}) CHARSET {charset}", lambda: rng.getrandbits(width)),
    ]
    unkeyable = [
        (f"{rng.choice(['', 'MEDIUM', 'LONG'])}TEXT CHARSET {charset}", partial(text, rng, 300, charset)),
        (f"{rng.choice(['TINY', '', 'MEDIUM', 'LONG'])}BLOB", blob),
        ("JSON", partial(document, rng)),
        (rng.choice(["POINT", "GEOMETRY"]), lambda: f"POINT({real(rng)}, {real(rng)})"),
    ]
    return rng.choice(choices if for_key else choices + unkeyable)


def random_table(session, table, rng, rows, other_columns):
    """Creates a table with a random key, and inserts, updates and deletes rows in it."""
    columns = [(*column(rng, for_key=True), "NOT NULL") for _ in range(rng.randint(1, 3))]
    key = [f"c{index}" for index in rng.sample(range(len(columns)), len(columns))]
    columns += [(*column(rng), rng.choice(["NULL", "NOT NULL"])) for _ in range(other_columns)]
    definitions = [f"c{index} {kind} {null}" for index, (kind, _, null) in enumerate(columns)]
    session.execute(f"CREATE TABLE {table} ({', '.join(definitions)}, PRIMARY KEY ({', '.join(key)}))")

    def value(index):
        _, random_value, null = columns[index]
        return "NULL" if null == "NULL" and rng.random() < 0.3 else str(random_value())

    values = (f"({', '.join(map(value, range(len(columns))))})" for _ in range(rows))
    session.execute(f"REPLACE INTO {table} VALUES {', '.join(values)}")
    for index in rng.choices(range(len(columns)), k=5):
        some_rows = f"ORDER BY RAND({rng.randrange(1000)}) LIMIT {rows // 8 or 1}"
        session.execute(f"UPDATE IGNORE {table} SET c{index} = {value(index)} {some_rows}")
    session.execute(f"DELETE FROM {table} LIMIT 1")
