"""Sends from an outbox table the events whose binlog the stream has passed over."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from relay.binlog.position import End, server_end
from relay.binlog.stream import BinlogStream
from relay.cdc.inventory import list_outbox_tables
from relay.cdc.outbox.routing import OutboxRouter, event_columns, id_column, is_binary_uuid
from relay.cdc.outbox.sent_events import ForgottenIds, IdRanges, SentEvents
from relay.cdc.position import CapturePosition
from relay.cdc.preflight import is_denied
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.chunk_task import CHUNK_BYTES
from relay.cdc.snapshot.commits import await_commits, why_commits_are_hidden
from relay.core import advice
from relay.core.errors import Busy, Retry, Stop
from relay.kafka.records import Rejected, Run
from relay.model.schema import TableName, TableSchema
from relay.mysql.catalog import next_auto_increment, read_probe, read_schema
from relay.mysql.errors import Refused
from relay.mysql.scan import TableScan
from relay.mysql.server import current_account
from relay.mysql.session import Session, quote

log = logging.getLogger(__name__)

# A transaction that is open at the first start has its id among the newest.
_BASELINE_ROWS = 1000
_LOCK_WAIT_MS = 200
_COMMIT_WAIT = 2.0


class OutboxTables:
    """Make it before the task notes the binlog's end: the rows that it sees now must lie before that."""

    def __init__(
        self,
        session: Session,
        settings: CaptureSettings,
        position: CapturePosition,
        rejected: Rejected | None,
    ) -> None:
        self._session = session
        self._settings = settings
        self._rejected = rejected
        self.skipped_events = list(position.skipped_events)
        self._sent: defaultdict[TableName, SentEvents] = defaultdict(SentEvents)
        for database, table, stored in position.outboxes:
            if settings.selection.routes((database, table)):
                self._sent[database, table] = stored.copy()
        self._forgotten: defaultdict[TableName, ForgottenIds] = defaultdict(ForgottenIds)
        self._baselines: dict[TableName, SentEvents] = {}
        for name in list_outbox_tables(session, settings.selection):
            if not self._sent[name].has_baseline:
                # Without one, a recovery sends more than it has to, and loses nothing.
                with suppress(Busy, Refused):
                    self._baselines[name] = self._read_baseline(name)
        # Once the stream is here, it has brought all that was read from the tables.
        self._read_up_to: End | None = server_end(session) if self._sent else None

    @property
    def due(self) -> int:
        return sum(sent.is_due for sent in self._sent.values())

    def stored(self) -> list[tuple[str, str, SentEvents]]:
        return [(*name, sent.copy()) for name, sent in self._sent.items()]

    def router(self, name: TableName, schema: TableSchema) -> OutboxRouter:
        router, excluded = self._settings.router(), self._settings.selection.excluded_from(schema)
        sent, forgotten = self._sent[name], self._forgotten[name]
        return OutboxRouter(schema, router, excluded, sent, forgotten, self.skipped_events, self._rejected)

    def note_passed(self, names: list[TableName] | None) -> None:
        """The stream has passed over changes to these tables, or to any."""
        selection = self._settings.selection
        if names is None:
            names = [*self._sent, *list_outbox_tables(self._session, selection)]
        for name in filter(selection.routes, names):
            self._sent[name].is_due = True
            self._baselines.pop(name, None)

    def follow(self, stream: BinlogStream) -> None:
        if self._read_up_to is None or not stream.reached(self._read_up_to):
            return
        for name, baseline in self._baselines.items():
            sent = self._sent[name]
            if baseline.ids.highest > sent.ids.highest:
                sent.last_event = baseline.last_event
            for first, last in sent.ids.ranges:
                for number in range(max(first, baseline.ids.floor + 1), last + 1):
                    baseline.ids.add(number)
            sent.ids, sent.has_baseline = baseline.ids, True
        for name, sent in self._sent.items():
            if not sent.is_due:
                sent.from_table = IdRanges()
                self._forgotten[name].clear()
        self._baselines, self._read_up_to = {}, None

    def recover(self, stream: BinlogStream) -> Iterator[list[Run]]:
        """Commit each step with its position, and read no binlog meanwhile: its events are the later ones."""
        for name, sent in [each for each in self._sent.items() if each[1].is_due]:
            yield []  # An operator can accept a loss only where the position shows that it is due.
            session = self._session
            # Where it cannot wait, an event in flight shows as a missing id.
            can_wait = not why_commits_are_hidden(session)
            if can_wait and not await_commits(session, stream.position(), _COMMIT_WAIT):
                raise Retry(f"{session.place} has logged transactions that it has not committed yet.")
            yield from self._send(name, sent)
            sent.is_due, sent.is_loss_accepted, sent.after, sent.has_baseline = False, False, None, True
            self._read_up_to = server_end(session)
            yield []

    def _send(self, name: TableName, sent: SentEvents) -> Iterator[list[Run]]:
        session = self._session
        if is_denied(session, read_probe(name, _LOCK_WAIT_MS)):
            raise Stop(
                f"The relay has passed over binlog, and may not read the events in {'.'.join(name)}. "
                f"Run: GRANT SELECT ON {quote(*name)} TO {current_account(session)};"
            )
        schema = read_schema(session, *name)
        if schema is None or not schema.key:
            _require_consent(name, sent, "The table is gone, or has no key to read it by.", "without them")
            return
        if (next_id := self._next_id(schema)) is None:
            doubt = "Without an AUTO_INCREMENT key, the table shows neither what was sent nor what is gone."
            _require_consent(
                name, sent, doubt, "by sending all its rows in key order, even if for a second time"
            )
            sent.ids, after = IdRanges(), sent.after
        else:
            self._check_ids(name, schema, sent, next_id)
            if not (gaps := sent.ids.gaps(next_id)):
                return
            after = [gaps[0][0] - 1]
        log.warning("The relay has passed over binlog, so it sends events from the table %s.", schema)
        router = self.router(name, schema)
        scan = TableScan(schema, router.options)
        while True:
            chunk = scan.read(session, after, self._settings.chunk_rows, CHUNK_BYTES)
            router.append_unsent(chunk.typed_rows(), below=next_id)
            after = sent.after = chunk.last_key
            yield router.take()
            if after is None or (next_id and int(after[0]) >= next_id):
                return

    def _check_ids(self, name: TableName, schema: TableSchema, sent: SentEvents, next_id: int) -> None:
        highest = sent.ids.highest
        event_there = self._event_at(schema, highest)
        if next_id <= highest or (sent.last_event and event_there not in (None, sent.last_event)):
            doubt = "The table was truncated or restored, so its ids do not show what was sent."
            _require_consent(name, sent, doubt, "by sending all its rows, even if for a second time")
            sent.ids, sent.from_table, sent.last_event = IdRanges(), IdRanges(), None
            self._forgotten[name].clear()
            return
        gaps = sent.ids.gaps(next_id)
        unsent = " OR ".join(f"{quote(schema.key[0].name)} BETWEEN {a:d} AND {b:d}" for a, b in gaps)
        present = self._session.value(f"SELECT COUNT(*) FROM {quote(*name)} WHERE {unsent or 'FALSE'}")
        if absent := sum(last - first + 1 for first, last in gaps) - present:
            doubt = (
                f"The table lacks {absent} of the unpublished ids from {gaps[0][0]} to {gaps[-1][1]}: "
                "those rows were deleted, or never committed."
            )
            _require_consent(name, sent, doubt, "with the rows that are there")
        elif sent.ids.has_forgotten_gaps:
            doubt = f"The relay no longer knows which ids up to {sent.ids.floor} had yet to commit."
            _require_consent(name, sent, doubt, "with the rows after that")

    def _read_baseline(self, name: TableName) -> SentEvents:
        baseline = SentEvents()
        self._session.execute(read_probe(name, _LOCK_WAIT_MS))
        if (schema := read_schema(self._session, *name)) and (next_id := self._next_id(schema)):
            key = quote(schema.key[0].name)
            newest = f"SELECT {key} FROM {quote(*name)} ORDER BY {key} DESC LIMIT {_BASELINE_ROWS}"
            numbers = [number for (number,) in reversed(self._session.rows(newest))]
            baseline.ids.floor = (numbers[0] if numbers else next_id) - 1
            for number in numbers:
                baseline.ids.add(number)
            baseline.last_event = self._event_at(schema, baseline.ids.highest)
        return baseline

    def _next_id(self, schema: TableSchema) -> int | None:
        """None unless the table's key is one AUTO_INCREMENT column."""
        return next_auto_increment(self._session, schema.database, schema.table, id_column(schema))

    def _event_at(self, schema: TableSchema, number: int) -> str | None:
        column = event_columns(schema)["event_ids"]
        assert column is not None
        event_id = f"{'BIN_TO_UUID' if is_binary_uuid(column) else ''}({quote(column.name)})"
        found = self._session.value(
            f"SELECT CAST({event_id} AS CHAR) FROM {quote(schema.database, schema.table)}"
            f" WHERE {quote(schema.key[0].name)} = {number:d}"
        )
        return None if found is None else str(found)


def _require_consent(name: TableName, sent: SentEvents, doubt: str, how: str) -> None:
    if not sent.is_loss_accepted:
        table = ".".join(name)
        raise Stop(
            f"The relay has passed over binlog, and events of {table} may be lost. {doubt} "
            f"To accept that, and go on {how}, run {advice.command('skip', accept_loss=table)}."
        )
