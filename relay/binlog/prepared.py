"""XA transactions between their PREPARE, which has the rows, and their COMMIT, which may be days later."""

import sys
from collections.abc import Generator
from contextlib import closing

from relay.binlog.fast_forward import fast_forward
from relay.binlog.position import StreamPosition, binlog_files, order
from relay.binlog.protocol.connection import BinlogConnection
from relay.binlog.protocol.events import FIRST_OFFSET, OFFSET_MASK
from relay.binlog.protocol.packets import Packets
from relay.binlog.reader import TransactionReader
from relay.binlog.tables import TableMaps
from relay.binlog.transaction import Transaction, TransactionOutcome
from relay.mysql.database import Database

# Others are read again when they commit.
_MOST_HELD = 200
_MOST_MEMORY_EACH = 64 << 10
_WAIT = 0.1


class PreparedTransactions:
    def __init__(self, database: Database, tables: TableMaps, start: StreamPosition) -> None:
        self.places = dict(start.prepared)
        self._server = start.server
        self._database = database
        self._tables = tables
        self._held: dict[str, Transaction] = {}

    def hold(self, transaction: Transaction) -> None:
        self.forget(transaction.xid)
        self.places[transaction.xid] = [transaction.file, transaction.start]
        if len(self._held) >= _MOST_HELD:
            transaction.changes.close()
            return
        if transaction.changes.memory > _MOST_MEMORY_EACH:
            transaction.changes.spill()
        self._held[transaction.xid] = transaction

    def forget(self, xid: str) -> None:
        self.places.pop(xid, None)
        if held := self._held.pop(xid, None):
            held.changes.close()

    def find(self, commit: Transaction) -> Generator[None, None, Transaction | None]:
        """Yields now and then while it reads the binlog again. None if the PREPARE has been purged."""
        if commit.xid not in self._held and (found := (yield from self._search(commit))):
            self._held[commit.xid] = found
        return self._held.get(commit.xid)

    def _search(self, commit: Transaction) -> Generator[None, None, Transaction | None]:
        with self._database.connect() as session:
            files = [file for file in binlog_files(session) if order(file, 0) <= order(commit.file, 0)]
        if place := self.places.get(commit.xid):
            file, offset = place
            return (yield from self._scan(commit.xid, file, offset, offset + 1)) if file in files else None
        # It was prepared before the relay's first start, or before a failover.
        for file in reversed(files):
            stop = commit.start if file == commit.file else None
            if found := (yield from self._scan(commit.xid, file, FIRST_OFFSET, stop)):
                return found
        return None

    def _scan(
        self, xid: str, file: str, start: int, stop: int | None
    ) -> Generator[None, None, Transaction | None]:
        """The last PREPARE of this id in the range, since an id may be used again."""
        found = None
        start = start if start <= OFFSET_MASK else FIRST_OFFSET
        packets = Packets(BinlogConnection(self._database, file, start, self._server))
        with closing(TransactionReader(packets, self._tables, file, start)) as reader:
            while reader.file == file and (stop is None or reader.boundary < stop):
                if reader.between_transactions and fast_forward(reader, None, stop or sys.maxsize):
                    continue
                item = reader.next()
                if item is None:
                    yield
                    if not reader.is_unpacking:
                        packets.receive(_WAIT)
                elif isinstance(item, Transaction):
                    # A damaged one could be the one that we look for, so nothing older will do.
                    if item.is_damaged or (item.outcome is TransactionOutcome.PREPARED and item.xid == xid):
                        found, item = item, found
                    if item:
                        item.changes.close()
        return found

    def close(self) -> None:
        for held in self._held.values():
            held.changes.close()
