"""Picks out the changes to a parent table that set off cascades."""

from typing import NamedTuple

from relay.binlog.rows.decoder import DELETE, WRITE, row_decoder
from relay.cdc.cascades.reach import Cascades
from relay.core.errors import Stop
from relay.model.changes import RowChange
from relay.model.names import fold_name
from relay.model.schema import TableName, TableSchema

_FLAGS_OFFSET = 6
_NO_FOREIGN_KEY_CHECKS = 0x2
# From MySQL 9.6. The server's version does not tell: its binlog also holds changes from before an upgrade,
# or from an older primary.
_CASCADES_ARE_LOGGED = 0x10


class ParentEvent(NamedTuple):
    table: TableName
    schema: TableSchema
    is_delete: bool
    # With only the columns of keys. None if the event cannot be decoded, or lacks such a column.
    changes: list[RowChange] | None
    rows: int


class ParentWatch:
    def __init__(self, name: TableName, schema: TableSchema, cascades: Cascades) -> None:
        self._name = name
        self._schema = schema
        self._follows_deletes = bool(cascades.after_delete(name))
        watched = {column for step in cascades.after_update(name) for column in step.key.referenced}
        names = {fold_name(column.name): column.name for column in schema.columns}
        key = {fold_name(part.name) for part in schema.key}
        needed = cascades.columns_of(name) | key
        self._follows_updates = bool(watched)
        # A column may have been renamed further on in the stream.
        self._has_columns = needed <= names.keys()
        self._watched = [name for folded, name in names.items() if folded in watched]
        self._unneeded = frozenset(name for folded, name in names.items() if folded not in needed)
        # If so, an update that keeps the row's key sets off nothing.
        self.watches_only_the_key = bool(key) and watched <= key

    def may_cascade(self, kind: int, body: bytes) -> bool:
        """It decodes nothing."""
        if kind == WRITE or body[_FLAGS_OFFSET] & (_NO_FOREIGN_KEY_CHECKS | _CASCADES_ARE_LOGGED):
            return False
        return self._follows_deletes if kind == DELETE else self._follows_updates

    def examine(self, kind: int, body: bytes) -> ParentEvent | None:
        """For an event that `may_cascade`. None if it turns out to change no column that matters."""
        try:
            changes = row_decoder(self._schema, self._unneeded).decode(kind, body, 0, len(body)).changes
        except Stop:
            changes = None  # A table that is not captured must not stop the relay.
        if changes is None or not self._has_columns:
            return ParentEvent(self._name, self._schema, kind == DELETE, None, 0)
        found = [
            change
            for change in changes
            if not (change.before and change.after)
            or any(change.before[name] != change.after[name] for name in self._watched)
        ]
        return ParentEvent(self._name, self._schema, kind == DELETE, found, len(changes)) if found else None
