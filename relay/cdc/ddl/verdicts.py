"""Judges a statement together with what only the catalog knows.

The catalog is ahead of the stream. That is safe, because the table gets a snapshot for any later statement
that changes its default collation or one of its generated columns.
"""

from collections import defaultdict

from relay.cdc.ddl.columns import Traits
from relay.cdc.ddl.copies import why_a_copy_may_change_values
from relay.cdc.ddl.judgement import Rules, judge
from relay.cdc.ddl.known_table import KnownTable
from relay.cdc.ddl.parser import Effect
from relay.cdc.ddl.tokens import Token
from relay.model.names import fold_name
from relay.model.schema import TableName
from relay.mysql import catalog, collations
from relay.mysql.session import Session


def verdict(
    session: Session,
    before: KnownTable,
    effect: Effect,
    tokens: list[Token],
    sql_mode: int,
    record_format: str = "json",
) -> KnownTable | str:
    """The table after the statement, or the reason why it needs a snapshot."""
    rules = Rules(sql_mode, "", {}, record_format)
    if any(each.definition for each in effect.columns):
        default = collations.of_table(session, *effect.table) or ""
        rules = Rules(sql_mode, default, collations.of_charsets(session), record_format)
    after = judge(before, effect, rules)
    if isinstance(after, str):
        return after
    return why_a_copy_may_change_values(session, effect, tokens, rules, before) or after


def read_known_table(session: Session, name: TableName) -> KnownTable | None:
    """The table as it is now, with all its columns. None if it is missing."""
    schema = catalog.read_schema(session, *name)
    return KnownTable.of(schema, traits=read_traits(session, [name])[name]) if schema else None


def read_traits(session: Session, names: list[TableName]) -> dict[TableName, Traits]:
    columns: dict[TableName, list[catalog.ColumnInfo]] = defaultdict(list)
    with_unique_key: set[TableName] = set()
    for database in {database for database, _ in names}:
        tables = [table for each, table in names if each == database]
        for column in catalog.columns(session, database, tables):
            columns[database, column.table].append(column)
        indexes = catalog.indexes(session, database, tables)
        with_unique_key |= {
            (database, each.table) for each in indexes if each.unique and each.name != "PRIMARY"
        }
    return {
        name: Traits(
            tuple(fold_name(each.name) for each in columns[name] if "auto_increment" in each.extra),
            tuple(fold_name(each.name) for each in columns[name] if each.expression),
            name in with_unique_key,
        )
        for name in names
    }
