"""What a verification found."""

import glob
from dataclasses import dataclass, field
from typing import Any, Literal

from relay.core import advice

Kind = Literal["missing", "extra", "different", "unproved"]

_MOST_NAMED_TABLES = 10


@dataclass(frozen=True)
class Difference:
    kind: Kind
    # Encoded as in the records.
    key: dict[str, Any]
    # Those that differ. Their values are left out, since they may be private.
    columns: list[str]


@dataclass
class TableReport:
    # As database.table.
    source: str
    target: str
    equal: bool = False
    # In the source.
    rows: int = 0
    missing: int = 0
    extra: int = 0
    different: int = 0
    # Rows that kept changing on both sides, and never showed a version that the source was seen to have.
    unproved: int = 0
    # Of the differences, those that were only counted once the table had proved to be damaged.
    not_rechecked: int = 0
    differences: list[Difference] = field(default_factory=list)
    # What differs besides rows, such as a missing column.
    problems: list[str] = field(default_factory=list)
    # What masks, filters and functions keep from being compared. `equal` is about the rest.
    not_compared: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The command that snapshots it again.
    repair: str | None = None
    # How --repair mended it, before this comparison.
    repaired: Literal["rows", "snapshot"] | None = None
    repaired_rows: int = 0

    @property
    def differing_rows(self) -> int:
        return self.missing + self.extra + self.different

    @property
    def is_damaged(self) -> bool:
        return bool(self.problems or self.differing_rows)

    def count(self, kind: Kind) -> None:
        setattr(self, kind, getattr(self, kind) + 1)


@dataclass(frozen=True)
class Report:
    equal: bool
    tables: list[TableReport]


def resnapshot_command(relay: str, table: str) -> str:
    return advice.command_line("resnapshot", name=relay, table=_pattern(table))


def repair_command(report: Report) -> str | None:
    """This run's own command, for the mirrors that it found damaged. None if there are none."""
    # A tuple replaces the patterns that this run was given.
    patterns = tuple(_pattern(each.source) for each in report.tables if each.repair)
    narrowed = {"table": patterns} if len(patterns) <= _MOST_NAMED_TABLES else {}
    return advice.again_line(repair=True, **narrowed) if patterns else None


def _pattern(table: str) -> str:
    # --table takes globs, with commas between them. A report can't print a control character either.
    return "".join(each if each.isprintable() and each != "," else "?" for each in glob.escape(table))
