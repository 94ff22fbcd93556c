"""Compares a target with its source, while both are changing."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pymysql.constants import ER

from relay.cdc.selection import Selection
from relay.core.errors import BadInput
from relay.model.names import fold_name
from relay.mysql import catalog
from relay.mysql.database import Database
from relay.mysql.errors import Refused
from relay.mysql.server import require_mysql_8
from relay.mysql.session import Session
from relay.mysql.sql import SESSION_SETTINGS
from relay.sink.state import read_mirrors
from relay.verify.pairs import Pair, Subject, find_subjects, pair_up
from relay.verify.privacy import cells
from relay.verify.report import Report, TableReport, resnapshot_command
from relay.verify.side import Side, Sides
from relay.verify.table import TableCheck

# The walk waits while more than this is being watched, which bounds memory.
_MOST_WATCHED_CELLS = 200_000
_PAUSE = 0.05
# The more versions of a hot row are seen in the source, the sooner the target shows one of them.
_HOT_PAUSE = 0.001
# After a recheck, pause this many times as long as it took.
_REST = 3
_SHAPE_PAUSE = 0.5
_ATTEMPTS = 3
# A table without a key is hashed in one statement.
_READ_TIMEOUT = 3600


@dataclass(frozen=True)
class Options:
    selection: Selection
    # How far the target may be behind, in seconds.
    wait: float
    max_keys: int
    # A table with no more differences than this has them all named, whatever `max_keys` is.
    repairable_keys: int = 0
    # Narrows the selection to these tables, as database.table.
    only: frozenset[str] | None = None


@dataclass(frozen=True)
class VerifyProgress:
    doing: str
    rows: int
    estimated_rows: int


def verify(
    source: Database, target: Database, options: Options, show: Callable[[VerifyProgress], None]
) -> Report:
    with (
        _connect(source, options.wait) as ours,
        _connect(target, options.wait) as theirs,
        ThreadPoolExecutor(1) as helper,
    ):
        identity = "SELECT @@server_uuid, DATABASE(), @@hostname, @@port"
        if ours.row(identity) == theirs.row(identity):
            raise BadInput(f"--source and --target are both {source}. Give the mirror's URL as --target.")
        if catalog.ignores_case(ours):
            selection = replace(options.selection, database=fold_name(source.name), ignore_case=True)
            options = replace(options, selection=selection)
        return _Verification(ours, theirs, target.name, helper, options, show).run()


@contextmanager
def _connect(database: Database, wait: float) -> Iterator[Session]:
    with database.connect(read_timeout=_READ_TIMEOUT) as session:
        require_mysql_8(session)
        session.execute(SESSION_SETTINGS)
        # Whatever the server's default, no uncommitted row is seen and none is locked.
        session.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY")
        # By default, MySQL waits a year for a table that someone has locked.
        session.execute("SET SESSION lock_wait_timeout = %s", [max(int(wait), 1)])
        yield session


class _Verification:
    def __init__(
        self,
        source: Session,
        target: Session,
        target_name: str,
        helper: ThreadPoolExecutor,
        options: Options,
        show: Callable[[VerifyProgress], None],
    ) -> None:
        self._source, self._target, self._target_name = source, target, target_name
        self._helper = helper
        self._options = options
        self._show = show
        self._reports: dict[str, TableReport] = {}
        self._due: deque[Subject] = deque()
        self._watching: dict[str, tuple[Subject, TableCheck]] = {}
        self._attempts: Counter[str] = Counter()
        self._recheck_at = 0.0
        self._estimated_rows = 0

    def run(self) -> Report:
        subjects = self._settled_subjects()
        self._estimated_rows = self._estimate(subjects)
        self._due.extend(subjects)
        while self._due or self._watching:
            if self._due:
                self._compare(self._due.popleft())
            else:
                self._recheck(wait_until_due=True)
            self._forget_surplus_keys()
            self._watching = {name: each for name, each in self._watching.items() if each[1].watched_cells}
        return self._conclude(subjects)

    def _forget_surplus_keys(self) -> None:
        for _, check in self._watching.values():
            if check.report.differing_rows > self._options.repairable_keys:
                del check.report.differences[self._options.max_keys :]

    def _settled_subjects(self) -> list[Subject]:
        """A table or a column that one side lacks may be on its way, just as a row may."""
        deadline = time.monotonic() + self._options.wait
        settled: set[str] = set()
        while True:
            subjects = find_subjects(self._source, self._target, self._target_name, self._options.selection)
            self._require_matches(subjects)
            if (only := self._options.only) is not None:
                subjects = [each for each in subjects if str(each) in only]
            settled |= {str(each) for each in subjects if str(each) not in settled and self._is_settled(each)}
            unsettled = [each for each in subjects if str(each) not in settled]
            if not unsettled or time.monotonic() > deadline:
                return subjects
            self._show(VerifyProgress(f"Waiting for {unsettled[0]}", 0, 0))
            time.sleep(_SHAPE_PAUSE)

    def _is_settled(self, subject: Subject) -> bool:
        return not (subject.mirror and subject.mirror.filling) and not self._pair(subject).problems

    def _require_matches(self, subjects: list[Subject]) -> None:
        selection = self._options.selection
        for pattern in selection.tables:
            if not any(selection.names(pattern, selection.fold(each.name)) for each in subjects):
                raise BadInput(
                    f"--table {pattern} matches no table of {self._source.place}. Correct the pattern."
                )
        if not subjects:
            raise BadInput(
                f"{self._source.place} has no table to compare. Check the URL and the user's grants."
            )

    def _pair(self, subject: Subject) -> Pair:
        return pair_up(self._source, self._target, self._target_name, subject, self._options.selection)

    def _compare(self, subject: Subject) -> None:
        name = str(subject)
        self._attempts[name] += 1
        pair = self._pair(subject)
        report = self._reports[name] = TableReport(
            name,
            f"{self._target_name}.{subject.table}",
            problems=pair.problems,
            not_compared=pair.view.limits,
        )
        if pair.schemas is None:
            return
        ours, theirs = pair.schemas
        our_cells, their_cells = cells(pair.view, ours, theirs)
        source = Side(self._source, ours, our_cells, pair.view.where)
        sides = Sides(source, Side(self._target, theirs, their_cells), self._helper)
        max_keys = max(self._options.max_keys, self._options.repairable_keys)
        check = TableCheck(sides, report, self._options.wait, max_keys, may_lack_rows=pair.view.may_lack_rows)
        self._watching[name] = subject, check
        with self._retried_after_ddl(subject):
            for _ in check.scan(same_order=pair.same_order):
                self._show_progress(f"Comparing {name}")
                self._recheck(wait_until_due=False)
                while self._watched_cells() > _MOST_WATCHED_CELLS:
                    self._recheck(wait_until_due=True)
                if name not in self._watching:
                    return

    def _recheck(self, *, wait_until_due: bool) -> None:
        if not self._watched_cells():
            return
        if wait_until_due:
            self._show_progress("Rechecking rows that differ")
            time.sleep(max(self._recheck_at - time.monotonic(), 0))
        elif time.monotonic() < self._recheck_at:
            return
        started_at = time.monotonic()
        for subject, check in list(self._watching.values()):
            with self._retried_after_ddl(subject):
                check.recheck()
        now = time.monotonic()
        hot = any(check.has_hot_rows(started_at - _PAUSE) for _, check in self._watching.values())
        self._recheck_at = now + max(_REST * (now - started_at), _HOT_PAUSE if hot else _PAUSE)

    def _watched_cells(self) -> int:
        return sum(check.watched_cells for _, check in self._watching.values())

    @contextmanager
    def _retried_after_ddl(self, subject: Subject) -> Iterator[None]:
        """A table that is altered or swapped under us is compared again, once the other side has followed."""
        try:
            yield
        except Refused as error:
            if (
                error.code not in (ER.BAD_FIELD_ERROR, ER.NO_SUCH_TABLE)
                or self._attempts[str(subject)] >= _ATTEMPTS
            ):
                raise
            del self._watching[str(subject)]
            self._due.append(subject)
            deadline = time.monotonic() + self._options.wait
            while self._pair(subject).problems and time.monotonic() < deadline:
                time.sleep(_SHAPE_PAUSE)

    def _show_progress(self, doing: str) -> None:
        rows = sum(report.rows for report in self._reports.values())
        self._show(VerifyProgress(doing, rows, max(rows, self._estimated_rows)))

    def _estimate(self, subjects: list[Subject]) -> int:
        return sum(catalog.estimated_rows(self._source, [each.name for each in subjects]).values())

    def _conclude(self, subjects: list[Subject]) -> Report:
        mirrors = {mirror.schema.table: mirror for mirror in read_mirrors(self._target)}
        for subject in subjects:
            report, mirror = self._reports[str(subject)], mirrors.get(subject.table)
            report.equal = not report.is_damaged and not report.unproved
            if not report.is_damaged or mirror is None:
                continue
            if mirror.filling:
                report.notes.append(
                    "The sink is applying a new snapshot of it. Verify again when that is done."
                )
            elif mirror.generation.stale:
                report.notes.append(f"A new snapshot of it is due: {mirror.generation.stale}")
            report.repair = resnapshot_command(mirror.relay, str(mirror.schema))
        reports = [self._reports[str(subject)] for subject in subjects]
        return Report(all(report.equal for report in reports), reports)
