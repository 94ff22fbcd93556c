"""Foreign keys change rows without a trace in the binlog. This works out which tables they may reach."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from relay.binlog.rows.decoder import DELETE, WRITE, row_decoder
from relay.cdc.preflight import is_denied
from relay.cdc.selection import Selection
from relay.core.errors import Stop
from relay.model.names import fold_name
from relay.model.schema import TableName, TableSchema
from relay.mysql import catalog
from relay.mysql.server import current_account
from relay.mysql.session import Session, quote

_ACTING_RULES = ("CASCADE", "SET NULL")
_FLAGS_OFFSET = 6
_NO_FOREIGN_KEY_CHECKS = 0x2
# From MySQL 9.6. The server's version does not tell: its binlog also holds changes from before an upgrade,
# or from an older primary.
_CASCADES_ARE_LOGGED = 0x10

# The captured tables that a cascade may have changed, each with the reason that the log will give.
StaleTables = dict[TableName, str]


@dataclass
class ForeignKey:
    child: TableName
    parent: TableName
    on_delete: str
    on_update: str
    # In lower case, since a constraint may spell a column otherwise than its table does.
    columns: set[str] = field(default_factory=set)
    referenced: set[str] = field(default_factory=set)


def _read_foreign_keys(session: Session, selection: Selection) -> list[ForeignKey]:
    return [
        ForeignKey(
            selection.fold(key.child),
            selection.fold(key.parent),
            key.on_delete,
            key.on_update,
            {fold_name(column) for column, _ in key.columns},
            {fold_name(referenced) for _, referenced in key.columns},
        )
        for key in catalog.foreign_keys(session, _ACTING_RULES)
    ]


def read_cascades(
    session: Session, selection: Selection, captures: Callable[[TableName], bool]
) -> "Cascades":
    cascades = Cascades(_read_foreign_keys(session, selection), captures)
    _require_visible(session, selection, set(filter(cascades.descendants, cascades.tables)))
    return cascades


def _require_visible(session: Session, selection: Selection, parents: set[TableName]) -> None:
    """MySQL hides the foreign keys of a table on which the user has no privilege, and so their cascades."""
    unlisted = parents - {
        selection.fold((database, table.name))
        for database in {database for database, _ in parents}
        for table in catalog.tables(session, database)
    }
    # A foreign key may also name a table that does not exist.
    if hidden := sorted(name for name in unlisted if is_denied(session, catalog.definition_probe(name))):
        user = current_account(session)
        grants = " ".join(f"GRANT REFERENCES ON {quote(*name)} TO {user};" for name in hidden)
        raise Stop(
            f"{session.place} hides the foreign keys of {', '.join(map('.'.join, hidden))} from the relay, "
            f"and cascades may reach a captured table through them. Run: {grants} Or give --cascades ignore."
        )


class Cascades:
    def __init__(self, keys: Iterable[ForeignKey], captures: Callable[[TableName], bool]) -> None:
        self._captures = captures
        self._by_parent: dict[TableName, list[ForeignKey]] = defaultdict(list)
        self.tables: set[TableName] = set()
        for key in keys:
            self._by_parent[key.parent].append(key)
            self.tables |= {key.parent, key.child}

    def after_delete(self, parent: TableName) -> set[TableName]:
        return self._reach((key, True) for key in self._by_parent.get(parent, ()))

    def after_update(self, parent: TableName) -> list[tuple[set[str], set[TableName]]]:
        """Referenced columns, and the captured tables that a change of one of them may reach."""
        reaches = ((key.referenced, self._reach([(key, False)])) for key in self._by_parent.get(parent, ()))
        return [(columns, tables) for columns, tables in reaches if tables]

    def descendants(self, parent: TableName) -> set[TableName]:
        return self.after_delete(parent).union(*(tables for _, tables in self.after_update(parent)))

    def _reach(self, first: Iterable[tuple[ForeignKey, bool]]) -> set[TableName]:
        """Each step is a foreign key, and whether its parent row is deleted or updated."""
        steps = list(first)
        seen = set()
        reached = set()
        while steps:
            key, deleted = steps.pop()
            rule = key.on_delete if deleted else key.on_update
            if rule not in _ACTING_RULES or (id(key), deleted) in seen:
                continue
            seen.add((id(key), deleted))
            reached.add(key.child)
            deletes_child = deleted and rule == "CASCADE"
            following = self._by_parent.get(key.child, ())
            steps += [
                (each, deletes_child) for each in following if deletes_child or each.referenced & key.columns
            ]
        return set(filter(self._captures, reached))


class ParentWatch:
    """Tells which captured tables the rows events of one parent table may have changed."""

    def __init__(self, name: TableName, schema: TableSchema, cascades: Cascades, is_unfiltered: bool) -> None:
        self._schema = schema
        self._after_delete = dict.fromkeys(
            cascades.after_delete(name), f"a delete from {schema} may have cascaded"
        )
        self._after_update = cascades.after_update(name)
        key = {fold_name(part.name) for part in schema.key}
        # A change of key makes three records. So their count can rule one out, unless a filter hides some.
        self._trusts_counts = is_unfiltered and all(columns <= key for columns, _ in self._after_update)

    def stale_after(self, kind: int, body: bytes, is_one_record_a_row: bool) -> StaleTables:
        if kind == WRITE or body[_FLAGS_OFFSET] & (_NO_FOREIGN_KEY_CHECKS | _CASCADES_ARE_LOGGED):
            return {}
        if kind == DELETE:
            return self._after_delete
        if not self._after_update or (is_one_record_a_row and self._trusts_counts):
            return {}
        changed = self._changed_columns(kind, body)
        reason = f"an update of {self._schema} may have cascaded"
        return {
            name: reason for columns, tables in self._after_update if columns & changed for name in tables
        }

    def _changed_columns(self, kind: int, body: bytes) -> set[str]:
        try:
            changes = row_decoder(self._schema).decode(kind, body, 0, len(body)).changes
        except Stop:
            # A table that is not captured must not stop the relay.
            return {fold_name(column.name) for column in self._schema.columns}
        return {
            fold_name(name)
            for old, new, _ in changes
            if old and new
            for name in old
            if old[name] != new[name]
        }
