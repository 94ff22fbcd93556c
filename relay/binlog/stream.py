"""A server's committed changes in order, from a position on."""

import time
from collections.abc import Generator
from dataclasses import replace
from itertools import chain
from typing import Any, Self

from relay.binlog.delivery import Done, TransactionCursor, Undeliverable, transaction_key
from relay.binlog.fast_forward import fast_forward
from relay.binlog.fast_path import FastPath
from relay.binlog.items import LoggedStatement, Notice, PositionLost, RowsEvent, Skipped, TableFilter
from relay.binlog.position import (
    End,
    FileOffset,
    StreamPosition,
    binlog_files,
    has_gtids,
    locate,
    order,
    server_end,
)
from relay.binlog.prepared import PreparedTransactions
from relay.binlog.protocol.connection import BinlogConnection
from relay.binlog.protocol.events import FIRST_OFFSET, OFFSET_MASK
from relay.binlog.protocol.gtid import GtidSet
from relay.binlog.protocol.packets import Packets
from relay.binlog.reader import FileStart, TransactionReader
from relay.binlog.tables import TableMaps
from relay.binlog.transaction import Transaction, TransactionOutcome
from relay.core import advice
from relay.core.errors import RelayError, Retry, Stop
from relay.mysql.database import Database
from relay.mysql.session import Session

# The items of one transaction. None marks a moment at which a read may end.
_Steps = Generator[RowsEvent | Notice | None, None, None]

# While a large transaction is buffered there is nothing to return, so only the clock ends such a read.
_LONGEST_READ = 0.25


class BinlogStream:
    """Opening it connects to MySQL, and raises `PositionLost` if the server cannot go on from there."""

    def __init__(self, database: Database, position: dict[str, Any], tables: TableFilter, name: str) -> None:
        with database.connect() as session:
            start = locate(session, StreamPosition.from_json(position))
            self._server_has_gtids = has_gtids(session)
            # MySQL takes no offset above 4 GB, and tells the GTIDs only at the start of a file.
            learns_gtids = self._server_has_gtids and start.gtids is None
            offset = (
                FIRST_OFFSET
                if start.unaligned or start.offset > OFFSET_MASK or learns_gtids
                else start.offset
            )
            connection = BinlogConnection(database, start.file, offset, start.server)
        # Whether the next read has something to do without waiting.
        self.more = False
        # Of the last transaction handled, in seconds since 1970.
        self.commit_time: float | None = None
        # The transaction that cannot be published.
        self.stopped_at: FileOffset | None = None
        self._barrier: tuple[FileOffset, Undeliverable] | None = None
        self._name = name
        self.database = database
        self._place = str(database)
        self._start = start
        self._moved = start.moved
        self._gtids = None if start.gtids is None else GtidSet.parse(start.gtids)
        self._file_created = {start.file: start.file_created}
        self._partial = {key: dict(done) for key, done in start.partial.items()}
        self._skips = list(start.skips)
        self._tables = TableMaps(tables)
        self._prepared = PreparedTransactions(database, self._tables, start)
        self._reader = TransactionReader(Packets(connection), self._tables, start.file, offset)
        self._fast_path = FastPath(self._reader, self._tables, self._partial)
        # The transaction that the reader has returned and that is not finished, and its remaining items.
        self._current: Transaction | None = None
        self._steps: _Steps | None = None
        # The event of that transaction at which the last read ended, and why the caller refused it.
        self._unhandled: RowsEvent | None = None
        self._refusal: Exception | None = None
        self._error: RelayError | None = None
        try:
            self._await_file()
        except BaseException:
            self.close()
            raise

    def read(self, max_bytes: int, wait: float) -> Generator[RowsEvent | Notice, None, None]:
        """Yields committed rows events in binlog order, until a notice, the limit or the end of what arrived.

        A read that begins inside a transaction ends with it, so that the caller can end a batch there.

        A rows event counts as handled, and so enters `position`, once the caller asks for the next item.
        To stop before an event, close the generator: the next read begins with that event. A notice counts
        at once. Finish or close the generator before calling any other method.

        It blocks for up to `wait` seconds, and only if nothing has arrived. An error ends the read quietly
        and is raised by the next one, so that the caller can first publish what came before it.
        """
        if self._error:
            raise self._error
        self.more, reader = True, self._reader
        deadline = time.monotonic() + wait + _LONGEST_READ
        is_plain = not (self._skips or self._barrier or self._refusal) and self._has_passed_start()
        began_inside = self.is_inside_transaction
        notice: Notice | None = None
        if self._moved:
            self._moved, notice = False, Skipped(f"{self._start.file}:{self._start.offset}", None)
        try:
            while not notice and max_bytes > 0 and time.monotonic() < deadline:
                size = 0
                if self._steps:
                    size, notice = yield from self._continue_transaction(self._steps, max_bytes, deadline)
                    max_bytes, wait = max_bytes - size, 0
                    if began_inside and not self.is_inside_transaction:
                        break
                    continue
                if is_plain and not self._partial and reader.between_transactions:
                    try:
                        size = yield from self._fast_path.read(self._gtids, max_bytes)
                    finally:
                        self.commit_time = self._fast_path.commit_us / 1e6 or self.commit_time
                if size:
                    max_bytes, wait = max_bytes - size, 0
                elif not self._parse_next():
                    if not reader.packets.receive(wait):
                        # The rest of a transaction may be on its way, but what came before should not wait.
                        self.more = False
                        break
                    wait = 0
        except RelayError as error:
            self._error, self.more = error, False
        if notice:
            self._tables.forget()
            yield notice

    def refuse(self, cause: Exception) -> None:
        """The event before which the caller closed the last read cannot be published.

        The stream then ends there, with a `Stop` that adds the place and the command that skips it.
        """
        self._refusal = cause

    @property
    def is_inside_transaction(self) -> bool:
        """Whether only a part of some transaction is handled, be it by an earlier stream."""
        return any(self._partial.values())

    def position(self) -> dict[str, Any]:
        file, offset = self._boundary()
        behind_start = not self._has_passed_start()
        place = (
            self._start if behind_start else replace(self._start, file=file, offset=offset, unaligned=False)
        )
        return replace(
            place,
            gtids=self._start.gtids if behind_start else None if self._gtids is None else str(self._gtids),
            file_created=self._file_created.get(place.file),
            partial={key: dict(done) for key, done in self._partial.items() if done},
            prepared=dict(self._prepared.places),
            skips=list(self._skips),
            moved=self._moved,
        ).to_json()

    def reached(self, end: End) -> bool:
        if end.server != self._start.server:
            raise Retry(f"{self._place} now answers as another server.")
        return not self._moved and order(*self._boundary()) >= order(end.file, end.offset)

    def backlog(self, session: Session) -> int:
        """Bytes of binlog that are not handled yet."""
        file, offset = self._boundary()
        end = server_end(session)
        # The listed size of an encrypted file includes a header, which offsets leave out.
        sizes = {} if end.file == file else binlog_files(session)
        whole = sum(
            size for name, size in sizes.items() if order(file, 0) <= order(name, 0) < order(end.file, 0)
        )
        return max(whole + end.offset - offset, 0)

    def stop_before(self, place: FileOffset, cause: Undeliverable) -> None:
        """Makes the stream return all that precedes the transaction at this place, and then stop."""
        self._barrier = place, cause

    def close(self) -> None:
        if self._steps:
            self._steps.close()
        if self._current:
            self._current.changes.close()
        self._prepared.close()
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def _boundary(self) -> tuple[str, int]:
        if self._current:
            return self._current.file, self._current.start
        return self._reader.file, self._reader.boundary

    def _has_passed_start(self) -> bool:
        return order(*self._boundary()) >= order(self._start.file, self._start.offset)

    def _continue_transaction(
        self, steps: _Steps, max_bytes: int, deadline: float
    ) -> Generator[RowsEvent, None, tuple[int, Notice | None]]:
        """Yields events of the current transaction. Returns their bytes, and the notice that follows them."""
        size, unhandled, self._unhandled = 0, self._unhandled, None
        for step in chain([unhandled], steps) if unhandled else steps:
            if isinstance(step, tuple):
                if self._refusal:
                    steps.throw(self._refusal)
                self._unhandled = step
                if size >= max_bytes:
                    return size, None
                yield step
                self._unhandled = None
                size += len(step[2][1])
            elif step or time.monotonic() > deadline:
                return size, step
        self._steps = None
        return size, None

    def _parse_next(self) -> bool:
        """Has the reader parse up to the next transaction or file. False if it needs more bytes for that."""
        reader = self._reader
        handled_up_to = self._start.offset if reader.file == self._start.file else 0
        if reader.between_transactions and fast_forward(reader, self._gtids, handled_up_to):
            return True
        item = reader.next()
        if isinstance(item, Transaction):
            self._current, self._steps = item, self._handle(item)
        elif item:
            self._enter_file(item)
        return item is not None or reader.is_unpacking

    def _await_file(self) -> None:
        """Nothing may be concluded from the position until the file has proved to be the same one."""
        while (item := self._reader.next()) is None:
            self._reader.packets.receive(_LONGEST_READ)
        if isinstance(item, Transaction):
            raise PositionLost(f"{self._place} sent a damaged start of {self._start.file}.")
        self._enter_file(item)

    def _enter_file(self, start: FileStart) -> None:
        file = self._reader.file
        if self._file_created.get(file) not in (None, start.created):
            raise PositionLost(
                f"{self._place} has a new file named {file}: its binlog was reset or restored."
            )
        self._file_created = {file: start.created}
        if start.previous is not None and self._gtids is not None:
            self._gtids.update(start.previous)
        elif start.previous is not None and self._server_has_gtids:
            self._gtids = start.previous

    def _handle(self, transaction: Transaction) -> _Steps:
        key = transaction_key(transaction.gtid, transaction.file, transaction.start)
        is_old = (transaction.file == self._start.file and transaction.end <= self._start.offset) or (
            self._gtids is not None and transaction.gtid is not None and transaction.gtid in self._gtids
        )
        last: Notice | None = None
        if transaction.outcome is TransactionOutcome.PREPARED:
            self._prepared.hold(transaction)
        elif not is_old and transaction.outcome is not TransactionOutcome.XA_ROLLED_BACK:
            try:
                last = yield from self._deliver(transaction, self._partial.setdefault(key, {}))
            except Undeliverable as error:
                place = self.stopped_at = FileOffset(transaction.file, transaction.start)
                message = f"The transaction at {place} of {self._place} cannot be published. {error}"
                if error.is_skippable:
                    table = ".".join(error.table) if error.table else None
                    skip = advice.command("skip", name=self._name, at=str(place), table=table)
                    message += f" To go on without it, run {skip}."
                raise Stop(message) from None
        self._finish(transaction, key)
        if last:
            yield last

    def _deliver(
        self, transaction: Transaction, done: Done
    ) -> Generator[RowsEvent | LoggedStatement | None, None, Notice | None]:
        """Returns a notice that belongs after the transaction's end."""
        place = f"{transaction.file}:{transaction.start}"
        if self._barrier and _covers(transaction, *self._barrier[0]):
            raise self._barrier[1]
        skip = {table for file, offset, table in self._skips if _covers(transaction, file, offset)}
        content: Transaction | None = transaction
        if transaction.outcome is TransactionOutcome.XA_COMMITTED:
            content = yield from self._prepared.find(transaction)
        problem = content.problem if content else "It commits an XA transaction whose rows have been purged."
        if problem and not skip:
            raise Undeliverable(problem)
        if content is None or content.is_damaged or (skip and not content.has_begun):
            return Skipped(place, None)

        cursor = TransactionCursor(self._tables, transaction.origin(), done)
        items = cursor.items(content.changes, skip, own_offsets=content is transaction)
        if content.has_begun:
            yield from items
        elif isinstance(statement := next(items, None), LoggedStatement):
            # DDL is a transaction by itself, so the position that goes with it lies after it.
            return replace(statement, may_be_temporary=content.may_be_temporary)
        if not skip:
            return None
        if problem and None in skip:
            return Skipped(place, None)
        named = {(database, table) for database, _, table in (name.partition(".") for name in skip if name)}
        return Skipped(place, frozenset(cursor.skipped | (named if problem else set())))

    def _finish(self, transaction: Transaction, key: str) -> None:
        if transaction.outcome is not TransactionOutcome.PREPARED:
            transaction.changes.close()
            self._prepared.forget(transaction.xid)
        if transaction.gtid and self._gtids is not None:
            self._gtids.add(transaction.gtid)
        elif transaction.commit_us and not transaction.gtid:
            # No set can say whether an anonymous transaction is handled.
            self._gtids = None
        self._partial.pop(key, None)
        if self._skips:
            end = order(transaction.file, transaction.end)
            self._skips = [skip for skip in self._skips if order(skip[0], skip[1]) >= end]
        self.commit_time = transaction.commit_us / 1e6 or self.commit_time
        self._current = None


def _covers(transaction: Transaction, file: str, offset: int) -> bool:
    start = transaction.start
    return file == transaction.file and start <= offset < max(transaction.end, start + 1)
