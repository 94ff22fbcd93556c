"""Checks that existing tables, which another tool may have created, match the outbox's definition."""

import re
from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from relay.core.advice import command
from relay.core.errors import Stop
from relay.outbox import names, table

_COLUMNS = sa.text(
    "SELECT column_name, column_type, collation_name, is_nullable, column_default, extra"
    " FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = :name"
)
_ENGINE = sa.text(
    "SELECT engine FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = :name"
)
# SQLAlchemy's inspector parses SHOW CREATE TABLE, whose text depends on the session's settings.
_CHECKS = sa.text(
    "SELECT constraint_name FROM information_schema.table_constraints"
    " WHERE table_schema = DATABASE() AND table_name = :name AND constraint_type = 'CHECK'"
)
_KEY = sa.text(
    "SELECT column_name FROM information_schema.statistics"
    " WHERE table_schema = DATABASE() AND table_name = :name AND index_name = 'PRIMARY' ORDER BY seq_in_index"
)
_TYPE_ALIASES = {"integer": "int", "bool": "tinyint"}


def refuse_foreign_tables(connection: sa.Connection, existing: Iterable[str]) -> None:
    for name in sorted(existing):
        if difference := next(_differences(connection, table.metadata.tables[name]), None):
            raise foreign_table(name, difference)


def foreign_table(name: str, difference: str) -> Stop:
    return Stop(
        f"This database has a table `{name}` that is not the relay's: {difference}. Make it match "
        f"{command('migrate', sql=True)}, or move it aside: RENAME TABLE {name} TO {name}_old;"
    )


def missing_checks_statement(connection: sa.Connection) -> str | None:
    """Schema tools that copy a table's columns often leave its CHECKs behind."""
    present = set(connection.scalars(_CHECKS, {"name": names.OUTBOX}))
    additions = [
        f"ADD CONSTRAINT {name} CHECK ({condition})"
        for name, condition in table.OUTBOX_CHECKS.items()
        if name not in present
    ]
    return f"ALTER TABLE {names.OUTBOX} {', '.join(additions)}" if additions else None


def _differences(connection: sa.Connection, expected: sa.Table) -> Iterator[str]:
    found = {row[0].lower(): row[1:] for row in connection.execute(_COLUMNS, {"name": expected.name})}
    for column in expected.columns:
        if column.name not in found:
            yield f"it has no column `{column.name}`"
            continue
        found_type, collation, nullable, default, extra = found[column.name]
        wanted_type = _bare_type(column.type.compile(connection.dialect))
        if _bare_type(found_type) != wanted_type:
            yield f"its column `{column.name}` is {found_type}, not {wanted_type}"
        elif collation and expected.name != names.VERSION and not collation.endswith("_bin"):
            yield f"its column `{column.name}` has the collation {collation}, which is not binary"
        elif nullable == "YES" and not column.nullable:
            yield f"its column `{column.name}` allows NULL"
        elif column is expected.autoincrement_column and "auto_increment" not in extra:
            yield f"its column `{column.name}` is not AUTO_INCREMENT"
        elif column.computed is not None:
            if "STORED GENERATED" not in extra:
                yield f"its column `{column.name}` is not generated"
        elif column.server_default is not None and default is None:
            yield f"its column `{column.name}` has no default"
    key = [column.name for column in expected.primary_key]
    if list(connection.scalars(_KEY, {"name": expected.name})) != key:
        yield f"its primary key is not `{key[0]}`"
    if (engine := connection.scalar(_ENGINE, {"name": expected.name})) != "InnoDB":
        yield f"its engine is {engine}, not InnoDB"


def _bare_type(column_type: str) -> str:
    """The type without its character set or integer display width, which only some servers print."""
    words = re.sub(r" character set.*|(?<=int)\(\d+\)", "", column_type.lower()).split()
    return " ".join(_TYPE_ALIASES.get(word, word) for word in words)
