"""Judges a statement together with what only the catalog knows.

The catalog is ahead of the stream. That is safe, because the table gets a snapshot for any later statement
that changes its default collation or one of its generated columns.
"""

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
    traits = traits_of(catalog.columns(session, name[0], [name[1]]))
    return KnownTable.of(schema, traits=traits) if schema else None


def traits_of(columns: list[catalog.ColumnInfo]) -> Traits:
    return Traits(
        tuple(fold_name(each.name) for each in columns if "auto_increment" in each.extra),
        tuple(fold_name(each.name) for each in columns if each.expression),
    )
