"""Foreign keys change rows without a trace in the binlog. This works out which tables they may reach."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from relay.core.memo import Memo
from relay.model.schema import TableName

ACTING_RULES = ("CASCADE", "SET NULL")
_REMEMBERED_WALKS = 1024

# The captured tables that a cascade may have changed, each with the reason that the log will give.
StaleTables = dict[TableName, str]


@dataclass(frozen=True, order=True)
class ForeignKey:
    child: TableName
    name: str
    parent: TableName
    on_delete: str
    on_update: str
    # Each column of the child, with the parent's column that it refers to. All names are in lower case,
    # since a constraint may spell a column otherwise than its table does.
    pairs: tuple[tuple[str, str], ...]

    @cached_property
    def columns(self) -> frozenset[str]:
        return frozenset(column for column, _ in self.pairs)

    @cached_property
    def referenced(self) -> frozenset[str]:
        return frozenset(referenced for _, referenced in self.pairs)


class Step(NamedTuple):
    """What one foreign key does when its parent row is deleted, or else updated."""

    key: ForeignKey
    after_delete: bool

    @property
    def rule(self) -> str:
        return self.key.on_delete if self.after_delete else self.key.on_update

    @property
    def deletes(self) -> bool:
        return self.after_delete and self.rule == "CASCADE"


class Cascades:
    """The keys of the captured tables and of their ancestors. It leaves out any others that it is given."""

    def __init__(self, keys: Iterable[ForeignKey], captures: Callable[[TableName], bool]) -> None:
        self._captures = captures
        by_child: dict[TableName, list[ForeignKey]] = defaultdict(list)
        for key in sorted(keys):
            by_child[key.child].append(key)
        # Both are sorted, so that every relay follows the keys in the same order.
        self.by_child: dict[TableName, list[ForeignKey]] = {}
        self.by_parent: dict[TableName, list[ForeignKey]] = {}
        waiting = list(filter(captures, by_child))
        while waiting:
            if (child := waiting.pop()) in by_child:
                self.by_child[child] = by_child.pop(child)
                waiting += [key.parent for key in self.by_child[child]]
        self.keys = sorted(key for keys in self.by_child.values() for key in keys)
        for key in self.keys:
            self.by_parent.setdefault(key.parent, []).append(key)
        self.tables = {*self.by_child, *self.by_parent}
        self._walks = Memo(self._walk, _REMEMBERED_WALKS)
        self._rivals = Memo(self._find_rivals, _REMEMBERED_WALKS)

    def after_delete(self, parent: TableName) -> list[Step]:
        return [Step(key, True) for key in self.by_parent.get(parent, ()) if key.on_delete in ACTING_RULES]

    def after_update(self, parent: TableName, changed: Set[str] | None = None) -> list[Step]:
        """`changed` names the columns. None stands for any."""
        keys = (key for key in self.by_parent.get(parent, ()) if key.on_update in ACTING_RULES)
        return [Step(key, False) for key in keys if changed is None or key.referenced & changed]

    def following(self, step: Step) -> list[Step]:
        child = step.key.child
        return self.after_delete(child) if step.deletes else self.after_update(child, step.key.columns)

    def walk(self, first: Iterable[Step]) -> frozenset[Step]:
        """These steps, and all that may follow from them."""
        return self._walks[tuple(first)]

    def below(self, parent: TableName) -> set[TableName]:
        """The tables that any change to this one may reach, captured or not."""
        return {step.key.child for step in self.walk(self.after_delete(parent) + self.after_update(parent))}

    def descendants(self, parent: TableName) -> set[TableName]:
        return set(filter(self._captures, self.below(parent)))

    def rivals(self, steps: frozenset[Step]) -> Mapping[TableName, Set[Step]]:
        """By table, the steps whose outcome depends on the order in which InnoDB happens to take them.

        That is so where one step updates a column that another one matches on, or that has children itself.
        """
        return self._rivals[steps]

    def columns_of(self, table: TableName) -> set[str]:
        """Those that its own keys, or keys that refer to it, are made of."""
        own = (key.columns for key in self.by_child.get(table, ()))
        return set().union(*own, *(key.referenced for key in self.by_parent.get(table, ())))

    def _walk(self, first: tuple[Step, ...]) -> frozenset[Step]:
        waiting, seen = list(first), set()
        while waiting:
            if (step := waiting.pop()) not in seen:
                seen.add(step)
                waiting += self.following(step)
        return frozenset(seen)

    def _find_rivals(self, steps: frozenset[Step]) -> dict[TableName, set[Step]]:
        rivals: dict[TableName, set[Step]] = {}
        for step in (step for step in steps if not step.deletes):
            child, has_children = step.key.child, bool(self.following(step))
            for other in steps:
                is_other = other.key.child == child and other != step
                if is_other and (has_children or other.key.columns & step.key.columns):
                    rivals.setdefault(child, set()).update((step, other))
        return rivals
