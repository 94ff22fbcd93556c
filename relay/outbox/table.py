"""The outbox's tables as SQLAlchemy defines them, for MySQL and, in unit tests, SQLite."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.ext.compiler import compiles

from relay.outbox import names
from relay.outbox.limits import check_max_event_bytes

# Like Kafka with keys, this collation compares bytes and does not ignore trailing spaces.
COLLATION = "utf8mb4_0900_bin"
_OPTIONS: dict[str, Any] = {"mysql_engine": "InnoDB", "mysql_charset": "utf8mb4", "mysql_collate": COLLATION}

_ID = mysql.BIGINT(unsigned=True).with_variant(sa.Integer(), "sqlite")
_TIME = sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")
_EVENT_ID = sa.String(36).with_variant(mysql.VARCHAR(36, charset="ascii", collation="ascii_bin"), "mysql")

_SIZE = (
    "LENGTH(event_id) + LENGTH(aggregate_type) + LENGTH(aggregate_id) + LENGTH(event_type)"
    " + IFNULL(LENGTH(payload), 0) + IFNULL(LENGTH(headers), 0) + IFNULL(LENGTH(topic), 0)"
)
# Looks for an illegal character, because `^...$` would let a final newline through.
_ILLEGAL = "'[^A-Za-z0-9._-]'"
_STRING_VALUES = """'{"type": "object", "additionalProperties": {"type": "string"}}'"""
OUTBOX_CHECKS = {
    "outbox_not_empty": "event_id <> '' AND aggregate_id <> '' AND event_type <> ''",
    "outbox_aggregate_type_is_legal_in_topic": (
        f"aggregate_type <> '' AND NOT REGEXP_LIKE(aggregate_type, {_ILLEGAL})"
    ),
    "outbox_topic_is_legal": (
        f"topic IS NULL OR (topic NOT IN ('', '.', '..') AND NOT REGEXP_LIKE(topic, {_ILLEGAL}))"
    ),
    "outbox_topic_is_not_reserved": (
        "topic IS NULL OR (LEFT(topic, 6) <> 'relay.' AND LEFT(topic, 2) <> '__')"
    ),
    # Kafka's client cuts a name at a NUL. The hex is the text \u0000, which no `sql_mode` can reinterpret.
    "outbox_header_names_have_no_nul": (
        "headers IS NULL OR LOCATE(x'5C7530303030', CAST(JSON_KEYS(headers) AS BINARY)) = 0"
    ),
    "outbox_headers_are_strings": f"headers IS NULL OR JSON_SCHEMA_VALID({_STRING_VALUES}, headers)",
    "outbox_headers_are_not_id_or_type": (
        "headers IS NULL OR NOT JSON_CONTAINS_PATH(headers, 'one', '$.id', '$.type')"
    ),
    "outbox_size_limit": "size <= max_size",
}


class _Default(sa.ColumnElement[Any]):
    """A column default that is written differently for MySQL and SQLite."""

    inherit_cache = False

    def __init__(self, on_mysql: str, on_sqlite: str) -> None:
        self.on_mysql = on_mysql
        self.on_sqlite = on_sqlite


@compiles(_Default)
def _compile_default(default: _Default, compiler: sa.sql.compiler.SQLCompiler, **_: Any) -> str:
    return f"({default.on_sqlite if compiler.dialect.name == 'sqlite' else default.on_mysql})"


def _utc_now() -> _Default:
    return _Default("utc_timestamp(6)", "datetime('now')")


def _check(name: str, condition: str) -> sa.CheckConstraint:
    # `conv` keeps the application's naming convention off the name.
    return sa.CheckConstraint(condition, name=sa.schema.conv(name)).ddl_if(dialect="mysql")


def _event_columns() -> list[sa.Column[Any]]:
    lengths = names.MAX_LENGTHS
    return [
        sa.Column("aggregate_type", sa.String(lengths["aggregate_type"]), nullable=False),
        sa.Column("aggregate_id", sa.String(lengths["aggregate_id"]), nullable=False),
        sa.Column("event_type", sa.String(lengths["event_type"]), nullable=False),
        # Not JSON, which reorders keys and rounds numbers.
        sa.Column("payload", sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql")),
        sa.Column("headers", sa.JSON(none_as_null=True)),
        sa.Column("topic", sa.String(lengths["topic"])),
    ]


def add_tables(metadata: sa.MetaData, *, max_event_bytes: int = names.DEFAULT_MAX_EVENT_BYTES) -> sa.Table:
    """Define the outbox's tables in `metadata`, and return `outbox` itself."""
    check_max_event_bytes(max_event_bytes)
    sa.Table(
        names.OWNER,
        metadata,
        sa.Column(
            "id", sa.Integer().with_variant(mysql.TINYINT(), "mysql"), primary_key=True, autoincrement=False
        ),
        sa.Column("name", sa.String(200), nullable=False),
        sa.Column("token", sa.CHAR(36), nullable=False),
        sa.Column("has_published", sa.Boolean(), nullable=False, server_default=sa.text("0")),
        _check("outbox_owner_is_one_row", "id = 1"),
        **_OPTIONS,
    )
    sa.Table(
        names.SET_ASIDE,
        metadata,
        sa.Column("id", _ID, primary_key=True),
        sa.Column("outbox_id", _ID, nullable=False),
        sa.Column("event_id", _EVENT_ID, nullable=False),
        *_event_columns(),
        sa.Column("created_at", _TIME, nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("set_aside_at", _TIME, nullable=False, server_default=_utc_now()),
        sa.UniqueConstraint("outbox_id", "event_id", name=sa.schema.conv("outbox_set_aside_event")),
        **_OPTIONS,
    )
    sa.Table(names.VERSION, metadata, sa.Column("version_num", sa.String(32), primary_key=True))
    size_type = sa.Integer().with_variant(mysql.INTEGER(unsigned=True), "mysql")
    new_uuid = _Default("uuid()", "lower(hex(randomblob(16)))")
    return sa.Table(
        names.OUTBOX,
        metadata,
        sa.Column("id", _ID, primary_key=True),
        sa.Column("event_id", _EVENT_ID, nullable=False, server_default=new_uuid),
        *_event_columns(),
        sa.Column("created_at", _TIME, nullable=False, server_default=_utc_now()),
        sa.Column("size", size_type, sa.Computed(_SIZE, persisted=True)),
        # The limit is a default, which MySQL changes instantly. To change a CHECK, it copies the table.
        sa.Column("max_size", size_type, nullable=False, server_default=sa.text(f"{max_event_bytes:d}")),
        *(_check(name, condition) for name, condition in OUTBOX_CHECKS.items()),
        **_OPTIONS,
    )


metadata = sa.MetaData()
outbox = add_tables(metadata)


def create_statements(dialect_name: str) -> list[str]:
    """The current tables as SQL, for test databases. Real databases use the migrations."""
    dialect = sa.URL.create(dialect_name).get_dialect()()
    return [
        str(sa.schema.CreateTable(table, if_not_exists=True).compile(dialect=dialect))
        for table in metadata.sorted_tables
    ]
