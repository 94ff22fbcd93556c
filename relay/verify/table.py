"""The comparison of one table's rows: the walk through it, and the watch over what differed."""

import time
from collections.abc import Iterator
from itertools import islice

from relay.core.counts import counted
from relay.verify.report import Difference, Kind, TableReport
from relay.verify.side import Key, Side, Sides
from relay.verify.suspect import ABSENT, Suspect
from relay.verify.walk import walk

# Past this many proven differences the verdict stands, and waiting on each further one would take hours.
_ENOUGH_PROOF = 1000
# A suspect's memory besides its cells, counted in cells.
_SUSPECT_OVERHEAD = 4


class TableCheck:
    def __init__(
        self, sides: Sides, report: TableReport, wait: float, max_keys: int, *, may_lack_rows: bool = False
    ) -> None:
        self._harmless = ("missing",) if may_lack_rows else ()
        self.report = report
        self._sides = sides
        self._wait = wait
        self._max_keys = max_keys
        self._watched: dict[Key, Suspect | None] = {}
        # A table without a key can only be compared as a whole.
        self._unequal_since: float | None = None
        # By bucket, the totals that the source has had. None stands for no rows.
        self._unproved: dict[int, set[tuple[int, int] | None]] = {}

    @property
    def watched_cells(self) -> int:
        rows = len(self._watched) + (self._unequal_since is not None)
        return rows * (len(self._sides.source.schema.columns) + _SUSPECT_OVERHEAD)

    def has_hot_rows(self, since: float) -> bool:
        return any(suspect.is_hot(since) for suspect in self._watched.values() if suspect)

    def scan(self, *, same_order: bool) -> Iterator[None]:
        """Pauses often, so that the caller can have suspects rechecked before more of them pile up."""
        if not self._sides.source.schema.key:
            self._unequal_since = time.monotonic()
            self._compare_whole(self._unequal_since)
            return
        for step in walk(self._sides, same_order=same_order):
            self.report.rows += step.rows
            suspects = (each for each in step.suspects.items() if each[1] not in self._harmless)
            while not self._is_proven_damaged() and (some := dict(islice(suspects, _ENOUGH_PROOF))):
                self._watched |= {key: None for key in some if key not in self._watched}
                yield
            for _, kind in suspects:
                self.report.count(kind)
                self.report.not_rechecked += 1
            yield

    def recheck(self) -> None:
        if self._unequal_since is not None:
            self._compare_whole(self._unequal_since)
        if not (keys := list(self._watched)):
            return
        now = time.monotonic()
        ours, theirs = self._sides.ask(lambda side: side.cell_digests_of(keys))
        for key in keys:
            versions = ours.get(key, ABSENT), theirs.get(key, ABSENT)
            suspect = self._watched[key] = self._watched[key] or Suspect(*versions, now)
            if (verdict := suspect.judge(*versions, now, self._wait)) is None:
                continue
            del self._watched[key]
            if verdict != "equal" and verdict not in self._harmless:
                self._note(verdict, key, suspect)

    def _is_proven_damaged(self) -> bool:
        return self.report.differing_rows >= max(_ENOUGH_PROOF, self._max_keys)

    def _note(self, kind: Kind, key: Key, suspect: Suspect) -> None:
        self.report.count(kind)
        if len(self.report.differences) < self._max_keys:
            source = self._sides.source
            columns = suspect.differing_columns() if kind in ("different", "unproved") else []
            names = [source.schema.columns[index].name for index in columns]
            self.report.differences.append(Difference(kind, source.named(key), names))

    def _compare_whole(self, since: float) -> None:
        """A bucket is proved once the target shows it as the source has had it, so writes need not pause."""
        ours, theirs = self._sides.ask(Side.bucket_totals)
        self.report.rows, their_rows = (sum(count for count, _ in side.values()) for side in (ours, theirs))
        unproved = self._unproved or {bucket: set() for bucket in {*ours, *theirs}}
        for bucket, seen in unproved.items():
            seen.add(ours.get(bucket))
        self._unproved = {bucket: seen for bucket, seen in unproved.items() if theirs.get(bucket) not in seen}
        if not self._unproved:
            self._unequal_since = None
        elif time.monotonic() - since >= self._wait:
            self._unequal_since = None
            has_kept_still = any(len(seen) == 1 for seen in self._unproved.values())
            found = "Its rows differ" if has_kept_still else "It kept changing, and is unproved"
            self.report.problems.append(
                f"{found}: {counted(self.report.rows, 'row')} in the source, {their_rows:,} in the target. "
                "Without a key to compare, none can be named."
            )
