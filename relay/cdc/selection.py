"""Which tables and columns are captured, and the topic of each table."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from relay.cdc.topic_routing import DEFAULT_ROUTING, TopicRouting
from relay.core.errors import BadInput
from relay.core.kafka_names import is_legal_topic
from relay.model.generation import share_of
from relay.model.names import fold_name
from relay.model.patterns import fold_pattern, is_regex, matches, regex_may_start_with
from relay.model.schema import TableName, TableSchema
from relay.model.sink_tables import is_sink_table
from relay.outbox.names import TABLE_NAMES

SYSTEM_DATABASES = ("information_schema", "mysql", "performance_schema", "sys")
_LONGEST_PREFIX = 100
# gh-ost's _t_gho, _t_ghc, _t_ghk and _t_del, and pt-online-schema-change's _t_new and _t_old.
_WORK_TABLE = re.compile(r"_.+_(gho|ghc|ghk|del|new|old)", re.DOTALL)


def names_column(pattern: str, table: TableName, column: str) -> bool:
    if is_regex(pattern):
        return matches(pattern, *table, column)
    # Letter case is ignored, so that a wrong capital cannot let an excluded column through.
    # That includes the final sigma, which MySQL takes for another letter.
    parts = pattern, table[0], f"{table[1]}.{column}"
    pattern, database, name = (fold_name(part).replace("ς", "σ") for part in parts)
    return matches(pattern, name) or matches(pattern, database, name)


def _is_left_out_by_default(table: str) -> bool:
    return table in TABLE_NAMES or is_sink_table(table) or bool(_WORK_TABLE.fullmatch(table))


def _spells_out(pattern: str, table: str) -> bool:
    if is_regex(pattern):
        return bool(re.search(rf"\b{re.escape(table)}\b", pattern, re.IGNORECASE))
    return fold_name(f".{pattern}").endswith(fold_name(f".{table}"))


def _may_name(pattern: str, database: str) -> bool:
    if is_regex(pattern):
        return regex_may_start_with(pattern, f"{database}.")
    start = re.split(r"[*?[]", fold_name(pattern))[0]
    return start.startswith(name := f"{fold_name(database)}.") or name.startswith(start)


def literal_pattern(*parts: str) -> str:
    """The pattern for one name. A comma would end the pattern, so ? stands for it."""
    return ".".join(map(_as_glob, parts)).replace(",", "?")


def qualified(pattern: str, database: str) -> str:
    return pattern if "." in pattern or is_regex(pattern) else f"{_as_glob(database)}.{pattern}"


def _as_glob(name: str) -> str:
    return re.sub(r"[*?[]|^/", r"[\g<0>]", name)


@dataclass(frozen=True)
class Selection:
    # The URL's database, which patterns without one refer to.
    database: str
    tables: tuple[str, ...] = ()
    excluded_tables: tuple[str, ...] = ()
    excluded_columns: tuple[str, ...] = ()
    # Their rows are published as events, not as changes.
    outbox_tables: tuple[str, ...] = ()
    prefix: str = "cdc"
    # As on a server with lower_case_table_names.
    ignore_case: bool = False
    # Published although an excluded column has their name.
    included_columns: tuple[str, ...] = ()
    routing: TopicRouting = DEFAULT_ROUTING

    def __post_init__(self) -> None:
        if not is_legal_topic(self.prefix) or len(self.prefix) > _LONGEST_PREFIX:
            raise BadInput(
                f"{self.prefix!r} cannot start a topic's name. Give --topic-prefix at most "
                f"{_LONGEST_PREFIX} letters, digits, dots, dashes and underscores."
            )
        for option, patterns in ("exclude", self.excluded_columns), ("include", self.included_columns):
            for pattern in patterns:
                if "." not in pattern and not is_regex(pattern):
                    raise BadInput(
                        f"--{option}-column {pattern} names no table. Write it as TABLE.{pattern}, "
                        f"DATABASE.TABLE.{pattern} or '*.{pattern}'."
                    )

    def fold(self, name: TableName) -> TableName:
        return (fold_name(name[0]), fold_name(name[1])) if self.ignore_case else name

    def captures(self, name: TableName) -> bool:
        database, table = name
        left_out = (*self.excluded_tables, *self.outbox_tables)
        if database in SYSTEM_DATABASES or any(self.names(each, name) for each in left_out):
            return False
        if _is_left_out_by_default(table):
            return self.spells_out(self.tables, name)
        return any(self.names(each, name) for each in self.tables or ("*",))

    def spells_out(self, patterns: Iterable[str], name: TableName) -> bool:
        """Whether one of the patterns has the table's own name, with no wildcard in its place."""
        return any(self.names(each, name) and _spells_out(each, name[1]) for each in patterns)

    def routes(self, name: TableName) -> bool:
        return any(self.names(each, name) for each in self.outbox_tables)

    def may_want(self, database: str) -> bool:
        """False only where no table of the database can match."""
        patterns = (
            qualified(each, self.database) for each in (*(self.tables or ("*",)), *self.outbox_tables)
        )
        return database not in SYSTEM_DATABASES and any(_may_name(each, database) for each in patterns)

    def names(self, pattern: str, name: TableName) -> bool:
        pattern = qualified(pattern, self.database)
        return matches(fold_pattern(pattern) if self.ignore_case else pattern, *name)

    def excluded_from(self, schema: TableSchema) -> frozenset[str]:
        """The columns that a pattern names. A relay also leaves out their namesakes: see `lineage`."""
        table = schema.database, schema.table
        return frozenset(
            each.name
            for each in schema.columns
            if any(names_column(pattern, table, each.name) for pattern in self.excluded_columns)
        )

    def own_topic(self, name: TableName) -> str:
        """Before any merge or route."""
        return self.routing.own_topic(self.prefix, name)

    def topic(self, name: TableName) -> str:
        """Where the table's records go. Raises `Stop` if the routing gives no usable name."""
        return self.routing.destination(self.own_topic(name))

    def share_of_topic(self, name: TableName) -> str:
        """What stands for the topic where the table does not have it to itself."""
        return share_of(self.topic(name), DEFAULT_ROUTING.own_topic(self.prefix, name))
