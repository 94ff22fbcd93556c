"""The tables that change capture is measured on. Values are SQL in terms of the row's number, `n`."""

from dataclasses import dataclass
from typing import NamedTuple


class Column(NamedTuple):
    name: str
    type: str
    value: str


@dataclass(frozen=True)
class Shape:
    title: str
    columns: tuple[Column, ...]
    table_count: int = 1
    keys: tuple[str, ...] = ()

    @property
    def tables(self) -> list[str]:
        return [f"t{index}" for index in range(self.table_count)]

    @property
    def definition(self) -> str:
        return ", ".join([*(f"{column.name} {column.type}" for column in self.columns), *self.keys])

    @property
    def values(self) -> str:
        return ", ".join(column.value for column in self.columns)


ID = Column("id", "BIGINT PRIMARY KEY", "n")
# Updates add one to it.
REVISION = Column("revision", "INT NOT NULL", "0")
_ORDER = (
    Column("customer_id", "BIGINT NOT NULL", "n * 7919 % 1000003"),
    Column("status", "VARCHAR(20) NOT NULL", "ELT(1 + n % 4, 'new', 'paid', 'shipped', 'returned')"),
    Column("total", "DECIMAL(12,2) NOT NULL", "n * 31 % 1000000 / 100"),
    Column("weight", "DOUBLE", "n % 4001 / 8"),
    Column("email", "VARCHAR(100) NOT NULL", "CONCAT('user', n, '@example.com')"),
    Column("note", "VARCHAR(200)", "IF(n % 5, CONCAT('Leave at door ', MD5(n)), NULL)"),
    Column("due", "DATE", "DATE '2024-01-01' + INTERVAL n % 700 DAY"),
    Column(
        "created_at",
        "DATETIME(3) NOT NULL",
        "TIMESTAMP '2024-01-01 00:00:00' + INTERVAL n * 7000 MICROSECOND",
    ),
)
_MANY = tuple(
    column._replace(name=f"{column.name}_{copy}", value=column.value.replace("(n)", f"(n + {copy})"))
    for copy in range(8)
    for column in _ORDER
)
_DOCUMENT = """JSON_OBJECT('id', n, 'ref', MD5(n), 'paid', n % 2 = 0,
    'tags', JSON_ARRAY('red', 'large', n % 97),
    'address', JSON_OBJECT('street', CONCAT(n % 500, ' High Street'), 'city', 'Leeds', 'floor', NULL),
    'items', JSON_ARRAY(JSON_OBJECT('sku', CONCAT('A-', n % 311), 'count', 1 + n % 5,
        'price', n % 997 / 4e0)))"""

NARROW = Shape("10 columns", (ID, REVISION, *_ORDER))
INDEXED = Shape(
    "Three indexes", NARROW.columns, keys=("KEY (customer_id)", "KEY (email)", "KEY (status, created_at)")
)
# Each database has the table `steps`, with the numbers 0 to 999.
CHILD = Shape("A plain index", (*NARROW.columns, Column("step", "INT", "n % 1000")), keys=("KEY (step)",))
CASCADING_CHILD = Shape(
    "A cascading key", CHILD.columns, keys=("FOREIGN KEY (step) REFERENCES steps (step) ON DELETE CASCADE",)
)
WIDE = Shape("60 columns", (ID, REVISION, *_MANY[:58]))
DOCUMENTS = Shape(
    "JSON and text",
    (
        ID,
        REVISION,
        Column("document", "JSON", _DOCUMENT),
        Column("body", "TEXT", """CONCAT(SHA2(n, 256), REPEAT(' A line of "ordinary" text.\\n', 16))"""),
    ),
)
MANY_TABLES = Shape("200 tables", NARROW.columns, 200)
VERY_MANY_TABLES = Shape("1,000 tables", NARROW.columns, 1000)
NON_LATIN = Shape(
    "Non-Latin text",
    (
        ID,
        REVISION,
        Column("japanese", "VARCHAR(100)", "CONCAT('東京都千代田区丸の内一丁目', n, '番地 🏠')"),
        Column("russian", "VARCHAR(200)", "CONCAT('Оставьте посылку у двери квартиры ', n)"),
        Column("arabic", "TEXT", "CONCAT(REPEAT('شكرا على طلبك ', 5), n)"),
        Column("legacy", "VARCHAR(100) CHARACTER SET gbk", "CONCAT('北京市朝阳区建国路', n, '号')"),
    ),
)
LONG_DECIMALS = Shape(
    "Long decimals",
    (
        ID,
        REVISION,
        *(
            Column(
                f"amount_{index}",
                "DECIMAL(65,30)",
                f"n * {sign}12345678901234567890.1234567890123456789{index}7",
            )
            for index, sign in enumerate("+-+-++")
        ),
    ),
)
