"""One look at all of a database's mirrors, so that a start need not question each table."""

import time
from collections import defaultdict
from dataclasses import replace

from relay.model.names import fold_name
from relay.mysql import catalog
from relay.mysql.session import Session
from relay.sink.mirror import ddl
from relay.sink.state import Mirror, Published, stored_mirrors

_GOOD_FOR = 10.0


class Survey:
    def __init__(self, session: Session, group: str) -> None:
        self._mirrors = {each.topic: each for each in stored_mirrors(session) if each.group == group}
        names = [each.table for each in self._mirrors.values() if each.phase == "live"]
        self._comments = {
            t.name: t.comment for t in catalog.tables(session, None, names) if t.engine == "InnoDB"
        }
        for name in catalog.constrained_tables(session, names):
            self._comments.pop(name, None)
        self._columns: dict[str, set[str]] = defaultdict(set)
        for table, column, _ in catalog.column_names(session, None) if names else ():
            self._columns[table].add(fold_name(column))
        # By table, the comment of each index.
        self.indexes: dict[str, dict[str, str]] = defaultdict(dict)
        for index in catalog.indexes(session, None, names):
            self.indexes[index.table][fold_name(index.name)] = index.comment
        self._expires = time.monotonic() + _GOOD_FOR

    def take_if_current(self, published: Published) -> Mirror | None:
        """The mirror, if its table is in order and as published. It answers once for each topic."""
        stored = self._mirrors.pop(published.generation.topic, None)
        if stored is None or time.monotonic() > self._expires:
            return None
        if replace(published.generation, notes=stored.generation.notes) != stored.generation:
            return None
        mirror = replace(stored, published=published)
        return mirror if mirror.phase == "ended" or self._is_in_order(mirror) else None

    def _is_in_order(self, mirror: Mirror) -> bool:
        comment = self._comments.get(mirror.table, "")
        return (
            ddl.marked_generation(comment, mirror.table) == mirror.generation.number
            and ddl.marked_schema_id(comment) in (None, *mirror.generation.schema_ids[-1:])
            and comment == ddl.defined_comment(comment, mirror)
            and all(fold_name(each.name) in self._columns[mirror.table] for each in mirror.schema.columns)
        )
