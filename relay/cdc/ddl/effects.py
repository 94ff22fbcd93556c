"""What DDL in the stream does to generations."""

from dataclasses import replace

from relay.binlog.items import LoggedStatement
from relay.cdc.ddl.parser import Action, Effect, effects_of
from relay.cdc.ddl.tokens import Token, tokenize
from relay.cdc.generations.store import GenerationStore
from relay.cdc.selection import Selection
from relay.model.schema import TableName


def tokens_of(statement: LoggedStatement) -> list[Token]:
    return tokenize(
        statement.sql, ansi_quotes=statement.ansi_quotes, backslash_escapes=not statement.no_backslash_escapes
    )


def table_effects(
    tokens: list[Token], database: str, selection: Selection, known: set[TableName]
) -> list[Effect]:
    """With names as the server keeps them, and a dropped database as the drop of its `known` tables."""
    effects = []
    for effect in effects_of(tokens, database):
        name = selection.fold(effect.table)
        if effect.action is Action.DATABASE_DROPPED:
            effects += [Effect(Action.DROPPED, each) for each in sorted(known) if each[0] == name[0]]
        elif effect.action is not Action.MENTIONED or name in known:
            source = effect.source and selection.fold(effect.source)
            effects.append(replace(effect, table=name, source=source))
    return effects


def apply_effect(store: GenerationStore, effect: Effect, cause: str) -> None:
    """For a statement that is not known to keep the values of this table, which must be captured.

    It raises `Stop` as `Exclusions.check_rename` does.
    """
    if effect.source:
        is_new = not store.knows(effect.table)
        store.exclusions.check_rename(effect.source, effect.table, is_new=is_new)
    generation = store.live.get(effect.table)
    if effect.action is Action.DROPPED:
        if generation:
            store.end(generation.topic, "dropped")
    elif effect.action is Action.EMPTIED:
        # Every row that it gets from here on is in the stream.
        store.begin(effect.table, cause, empty=True)
        if traits := effect.traits or (generation and generation.traits):
            store.note_traits(effect.table, traits)
    elif generation is None or effect.action is not Action.ENSURED:
        store.begin(effect.table, cause)
