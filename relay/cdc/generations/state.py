"""The state of one generation, and every way in which it can change. No I/O.

A transition returns a new state. `GenerationStore` is its only caller, and passes in the time and Kafka's
offsets. docs/architecture.md has the diagram.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from enum import Enum, auto
from typing import Any, NotRequired, Self, TypedDict

from relay.cdc.ddl.columns import Traits
from relay.cdc.ddl.known_table import KnownTable
from relay.core.stored import validate
from relay.model.generation import Ending, Generation, SchemaTopic, Snapshot
from relay.model.masks import Mask
from relay.model.schema import TableName, TableSchema

Offsets = tuple[int, ...]


class Phase(Enum):
    SNAPSHOTTING = auto()  # Existing rows are still to be published.
    SCANNED = auto()  # The last of them is written. `whole_at` is known once that has committed.
    WHOLE = auto()  # The records give the table.
    STREAMING = auto()  # It takes no snapshot, or it began empty and has no schema yet.
    ENDING = auto()  # The last record is written. `ends` is known once that has committed.
    ENDED = auto()


class _Notes(TypedDict):
    """The notes that hold a value. The others are flags: unseen, requested and scanned."""

    revision: int
    expected: NotRequired[dict[str, Any]]
    traits: NotRequired[Traits]
    ending: NotRequired[Ending]


class GenerationState(Generation):
    """A generation as its relay sees it. No other code knows what is in `notes`."""

    @classmethod
    def begin(
        cls,
        topic: str,
        table: TableName,
        previous: "GenerationState | None",
        *,
        cause: str,
        record_format: str,
        snapshot: Snapshot,
        requested: bool,
        now: float,
        options: Mapping[str, Any] | None = None,
    ) -> Self:
        """`snapshot` is what the table gets unless an operator's request is open. `now` is Unix time."""
        requested |= bool(previous and previous.needs_rows and previous.is_requested)
        # A request outranks even a TRUNCATE: it may be for later rows that the binlog lacks.
        snapshot = "rows" if requested else snapshot
        # The clock keeps numbers growing where the last one is lost or belongs to another relay name.
        number = max(int(now * 1000), previous.number + 1 if previous else 0)
        new = cls(topic, *table, number, record_format, snapshot, cause, starts=(), countable=True)
        return replace(new, options=dict(options or {}))._noting(unseen=True, requested=requested)

    @property
    def phase(self) -> Phase:
        if not self.is_live:
            return Phase.ENDED if self.ended else Phase.ENDING
        if "scanned" in self.notes:
            return Phase.SCANNED
        if self.needs_rows:
            return Phase.SNAPSHOTTING
        return Phase.STREAMING if self.whole_at is None else Phase.WHOLE

    @property
    def table_name(self) -> TableName:
        return self.database, self.table

    @property
    def is_live(self) -> bool:
        return not self.ended and "ending" not in self.notes

    @property
    def needs_rows(self) -> bool:
        return self.snapshot == "rows" and self.whole_at is None and "scanned" not in self.notes

    @property
    def needs_columns(self) -> bool:
        """Whether the columns may have changed since a row or a chunk last showed them."""
        return "unseen" in self.notes

    @property
    def is_requested(self) -> bool:
        """Whether an operator asked for the snapshot, which is then taken under --snapshot never too."""
        return "requested" in self.notes

    @property
    def revision(self) -> int:
        """Which write to the schema topic last stored this generation. 0 before the first."""
        return int(self.notes.get("revision", 0))

    @property
    def expected(self) -> KnownTable | None:
        """What statements have made of the columns since those were last seen."""
        return KnownTable.from_json(self.notes["expected"]) if "expected" in self.notes else None

    @property
    def traits(self) -> Traits | None:
        return validate(Traits, self.notes["traits"]) if "traits" in self.notes else None

    @property
    def last_schema_id(self) -> str:
        """The first release also noted the schema before the generation, until it had one of its own."""
        return self.schema_ids[-1] if self.schema_ids else str(self.notes.get("former", ""))

    def place(self, topic_id: str, starts: Offsets) -> Self:
        """Before its first record is written, it learns where its topic ends."""
        return replace(self, topic_id=topic_id, starts=starts)

    def doubt_columns(self) -> Self:
        return self._noting(unseen=True)

    def expect_columns(self, table: KnownTable, last: TableSchema) -> Self:
        # A release that ignores this note would take such a table for unchanged.
        version = 2 if table.hides_a_change_from(last) else self.version
        return replace(self._noting(unseen=True, expected=table.to_json()), version=version)

    def note_traits(self, traits: Traits) -> Self:
        return self._noting(
            traits={
                kind: list(value) if isinstance(value, tuple) else value
                for kind, value in asdict(traits).items()
            }
        )

    def trust_columns(self) -> Self:
        """The table cannot be read, so its columns are left for its next change to show."""
        return self._noting(unseen=False)

    def add_schema(self, schema: TableSchema, fills: Mapping[str, Any]) -> Self:
        return replace(
            self,
            schema_ids=(*self.schema_ids, schema.id),
            fills={**self.fills, **fills},
            version=max(self.version, schema.version),
        )

    def confirm_columns(self, excluded: Collection[str], masks: Mapping[str, Mask] | None = None) -> Self:
        """A row or a chunk has shown that the table has the last schema."""
        # The first release noted the defaults of new columns as "added".
        return replace(
            self._noting(unseen=False, expected=None, added=None),
            excluded=tuple(sorted(excluded)),
            masks=dict(masks or {}),
        )

    def set_numbered(self, numbered: bool) -> Self:
        """Only a generation without records can become numbered."""
        assert not (numbered and self.schema_ids)
        return replace(self, numbered=numbered)

    def mark_stale(self, reason: str) -> Self:
        return self if self.stale is not None else replace(self, stale=reason)

    def finish_scan(self) -> Self:
        assert self.phase is Phase.SNAPSHOTTING
        return self._noting(scanned=True)

    def cancel_snapshot(self) -> Self:
        assert self.phase is Phase.SNAPSHOTTING
        return replace(self._noting(requested=False), snapshot="never")

    def end(self, ending: Ending) -> Self:
        assert self.is_live
        return self._noting(ending=ending)

    def save(self, revision: int) -> Self:
        """A table that began empty is whole from its start, as soon as it has a schema."""
        is_whole = self.snapshot == "empty" and self.schema_ids
        return replace(self._noting(revision=revision), whole_at=self.starts if is_whole else self.whole_at)

    @property
    def needs_seal(self) -> bool:
        return "scanned" in self.notes or "ending" in self.notes

    def seal(self, ends: Offsets) -> Self:
        """`ends` is where the topic ends, now that the last row or the last record has committed."""
        sealed = self
        if "scanned" in self.notes:
            sealed = replace(sealed._noting(scanned=False, requested=False), whole_at=ends)
        if ending := self.notes.get("ending"):
            sealed = replace(sealed._noting(ending=None), ended=ending, ends=ends)
        return sealed

    def _noting(self, **notes: object) -> Self:
        """A note that is false or empty is not stored."""
        return replace(self, notes={key: value for key, value in (self.notes | notes).items() if value})


def stored_states(schema_topic: SchemaTopic) -> list[GenerationState]:
    """Raises `Damaged` for notes that no release writes."""
    for generation in schema_topic.generations.values():
        if expected := validate(_Notes, generation.notes).get("expected"):
            KnownTable.from_json(expected)
    return [GenerationState(**vars(each)) for each in schema_topic.generations.values()]
