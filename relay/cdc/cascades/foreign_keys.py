"""Keeps the foreign keys up to date with the DDL in the stream."""

from relay.binlog.capture import Statement
from relay.binlog.position import End, order, server_end
from relay.binlog.stream import BinlogStream
from relay.cdc.cascades.reach import read_cascades
from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.ddl.tokens import Token
from relay.cdc.dispatcher import TableDispatcher
from relay.cdc.generations.store import GenerationStore
from relay.cdc.settings import CaptureSettings
from relay.cdc.snapshot.commits import await_commits
from relay.core.errors import Retry
from relay.mysql.session import Session

# These may remove a foreign key, or change a name by which the stream's earlier rows knew it.
_HIDING = (Action.CHANGED, Action.DROPPED, Action.MENTIONED)
_COMMIT_WAIT = 2.0


class ForeignKeys:
    """The server tells only its present keys, while a stream that is behind needs earlier ones."""

    def __init__(
        self,
        session: Session,
        settings: CaptureSettings,
        ledger: GenerationStore,
        lanes: TableDispatcher,
        stream: BinlogStream,
    ) -> None:
        self._session = session
        self._selection = settings.selection
        self._ledger = ledger
        self._lanes = lanes
        self._stream = stream
        self._is_needed = settings.follows_cascades
        self._loaded_at: End | None = None
        self.load()

    def load(self) -> None:
        if self._is_needed:
            self._lanes.cascades = read_cascades(self._session, self._selection, self._lanes.captures)
            self._loaded_at = server_end(self._session)

    def follow(self, statement: Statement, tokens: list[Token], effects: list[Effect]) -> None:
        if self._loaded_at is None or not effects:
            return
        cascades = self._lanes.cascades
        if order(statement.origin.file, statement.origin.position) < order(
            self._loaded_at.file, self._loaded_at.offset
        ):
            # The keys were read after this statement, so cascades before it may have gone unnoticed.
            for name in (effect.table for effect in effects if effect.action in _HIDING):
                self._ledger.mark_stale(
                    cascades.descendants(name), f"{'.'.join(name)} may have cascaded before DDL"
                )
        names_a_key = any(token.keyword == "REFERENCES" for token in tokens)
        if names_a_key or any(effect.table in cascades.tables for effect in effects):
            self._await_ddl()
            self.load()

    def _await_ddl(self) -> None:
        if not await_commits(self._session, self._stream.position(), _COMMIT_WAIT):
            raise Retry(f"{self._session.place} has logged DDL that it has not committed yet.")
