"""Follows the DDL of captured tables, and begins a generation only where a statement calls for one."""

from itertools import islice

from relay.binlog.items import LoggedStatement
from relay.binlog.position import End, server_end
from relay.binlog.stream import BinlogStream
from relay.cdc.ddl.columns import Traits
from relay.cdc.ddl.effects import apply_effect
from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.ddl.tokens import Token
from relay.cdc.ddl.verdicts import read_traits, verdict
from relay.cdc.generations.store import GenerationStore
from relay.model.schema import TableName
from relay.mysql.session import Session

_TABLES_AT_ONCE = 200


class AlterFollower:
    """Both methods block briefly on the catalog, so no chunk may be in flight on the session."""

    def __init__(self, session: Session, store: GenerationStore) -> None:
        self._session = session
        self._store = store
        # Traits from the catalog, with their generations' numbers. They hold from the mark on.
        self._held: dict[TableName, tuple[int, Traits]] = {}
        self._mark: End | None = None

    def follow(self, statement: LoggedStatement, tokens: list[Token], effect: Effect, cause: str) -> None:
        """The effect's table must be captured. It raises `Stop` as `apply_effect` does."""
        store, name = self._store, effect.table
        self._held.pop(name, None)
        generation = store.live.get(name)
        if generation is None or effect.action not in (Action.KEPT, Action.ALTERED):
            apply_effect(store, effect, cause)
            return
        if before := store.known_table(generation):
            after = store.exclusions.privacy.why_rows_may_change(name, effect.columns) or verdict(
                self._session, before, effect, tokens, statement.sql_mode, generation.format
            )
            if isinstance(after, str):
                store.begin(name, f"{cause}: {after}")
                return
            if effect.columns:
                store.expect_columns(name, after)
        elif effect.columns and generation.snapshot == "never":
            # It has no records yet, but unlike the others it stands for rows that it never publishes.
            store.begin(name, cause)
            return
        if generation.traits:
            store.note_traits(name, generation.traits.after(effect.columns).with_keys_of(tokens))
        # Even an index can become the key, so the columns get a look after any such statement.
        store.recheck_columns(name)

    def learn_traits(self, stream: BinlogStream) -> None:
        """Call it between batches. A later statement can only be judged by the traits from before it."""
        store = self._store
        if not self._held and store.lacking_traits:
            self._read_traits(list(islice(store.lacking_traits, _TABLES_AT_ONCE)))
        if self._held and self._mark and stream.reached(self._mark):
            for name, (number, traits) in self._held.items():
                if name in store.live and store.live[name].number == number:
                    store.note_traits(name, traits)
            self._held.clear()

    def _read_traits(self, names: list[TableName]) -> None:
        traits = read_traits(self._session, names)
        self._held = {name: (self._store.live[name].number, traits[name]) for name in names}
        self._mark = server_end(self._session)
