"""Reads a whole table as it was at one moment, and finds that moment in the binlog as closely as it can."""

import time
from collections.abc import Callable, Iterator

from relay.binlog.position import End, has_gtids, server_end
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.commits import in_flight_query
from relay.cdc.snapshot.doubts import Window
from relay.cdc.snapshot.pace import SnapshotPace
from relay.core.errors import Busy
from relay.formats.envelope import RecordOptions
from relay.model.schema import TableSchema
from relay.mysql import catalog
from relay.mysql.scan import Chunk, TableScan
from relay.mysql.server import server_version
from relay.mysql.session import Session, quote
from relay.mysql.sql import SESSION_SETTINGS

_CHUNK_BYTES = 1_000_000
# How long it looks for a moment without a commit in flight. The stream stands still meanwhile.
_SEARCH_SECONDS = 0.02
# MySQL ends the connection of a relay that has frozen, which frees the table and the view.
_STALL_SECONDS = 30
# A slow reader looks frozen for as long as it takes to empty the sockets' buffers.
_PACED_STALL_SECONDS = 3600


class TableView:
    """It needs a session of its own. Call `open`, then `start`, then take the `chunks`, and so on.

    InnoDB gives a read view. Another engine holds the table still while a SELECT runs, so `open` starts that.
    `high_watermark` must use another session. Every method blocks briefly, and raises the session's errors.
    """

    def __init__(
        self,
        session: Session,
        schema: TableSchema,
        options: RecordOptions,
        settings: CaptureSettings,
        high_watermark: Callable[[], End],
        pace: SnapshotPace,
    ) -> None:
        self._session = session
        self._scan = TableScan(schema, options)
        self._high_watermark = high_watermark
        self._chunk_rows = pace.limited(settings.chunk_rows)
        # None unless a SELECT is running.
        self._chunks: Iterator[Chunk] | None = None
        session.execute(SESSION_SETTINGS)
        session.execute(
            "SET SESSION transaction_isolation = 'REPEATABLE-READ', max_execution_time = 0, "
            "lock_wait_timeout = 1, wait_timeout = %s, net_write_timeout = %s",
            [_PACED_STALL_SECONDS if settings.snapshot_rate else _STALL_SECONDS] * 2,
        )
        session.allow_several_statements()
        self._server = server_end(session).server
        engines = [each.engine for each in catalog.tables(session, schema.database, [schema.table])]
        self.has_read_view = engines == ["InnoDB"]
        status = "SHOW BINARY LOG STATUS" if server_version(session) >= (8, 2) else "SHOW MASTER STATUS"
        # MyISAM shows an insert only once the statement has let go of the table, which is after its commit.
        in_use = (
            f"SHOW OPEN TABLES FROM {quote(schema.database)} "
            f"WHERE In_use AND `Table` = {session.connection.escape(schema.table)}"
        )
        in_flight = in_flight_query(has_gtids(session)) if self.has_read_view else in_use
        # In one request, so that the window is only as long as the server takes for these.
        self._opening = [status, in_flight, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY", status]

    @property
    def holds_table(self) -> bool:
        """Whether DDL on the table would have to wait."""
        return self._chunks is not None

    def open(self) -> Window:
        deadline, low = time.monotonic() + _SEARCH_SECONDS, None
        while True:
            [before], in_flight, _, [after] = self._session.results(self._opening)
            high = End(self._server, *after[:2])
            low = low if in_flight else End(self._server, *before[:2])
            if low == high or time.monotonic() > deadline:
                break
        if self.has_read_view:
            return Window(low, high)
        if low is None:
            raise Busy("Its engine has no read views, and it is in use all the time.")
        return Window(low, self.start())

    def start(self) -> End:
        """Any DDL that the rows could show lies before the place that it returns."""
        if self._chunks is None:
            self._chunks = self._scan.start_all(self._session, self._chunk_rows, _CHUNK_BYTES)
        return self._high_watermark()

    def chunks(self) -> Iterator[Chunk]:
        assert self._chunks is not None
        yield from self._chunks
        self._chunks = None
