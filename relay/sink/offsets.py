"""A group's offsets in the target database, and who may move them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from relay.model.generation import Generation
from relay.model.sink_tables import OFFSETS
from relay.sink.applier import Partition
from relay.sink.errors import Fenced, Outdated
from relay.sink.target import TargetConnection

# The offset of a partition that has been claimed for the first time.
UNSET = -1


class StoredOffset(NamedTuple):
    id: int
    topic_id: str
    next_offset: int
    owner: str | None
    applier: str


class Offsets:
    """Rows are locked by id alone, so that no plan can touch, and wait for, another member's row."""

    def __init__(self, target: TargetConnection, group: str) -> None:
        self._target = target
        self.group = group
        self._claimed: dict[Partition, int] = {}
        # Set by `rewind`. Whoever then reads the offsets clears it.
        self.has_rewound = False
        # No claimed partition's stored offset is higher.
        self._at_most: dict[Partition, int] = {}

    def read(self, topic: str | None = None) -> dict[Partition, StoredOffset]:
        rows = self._target.session.rows(
            f"SELECT topic, partition_id, id, topic_id, next_offset, owner, applier FROM {OFFSETS} "
            f"WHERE group_id = %s {'AND topic = %s' if topic else ''}",
            [self.group, topic] if topic else [self.group],
        )
        return {(row[0], row[1]): StoredOffset(*row[2:]) for row in rows}

    def claim(self, partitions: Collection[Partition], applier: str) -> None:
        """Takes the partitions that are new to us. Raises Fenced if we have lost one of the others."""
        session, token = self._target.session, self._target.token
        stored = self.read()
        for partition in partitions:
            if partition in self._claimed:
                self._require_ours(partition, stored[partition].owner if partition in stored else None)
        new = sorted(set(partitions) - self._claimed.keys())
        for owner in {stored[each].owner for each in new if each in stored}:
            if owner and owner != token:
                self._target.evict(owner)
        if unknown := [each for each in new if each not in stored]:
            session.execute(
                f"INSERT IGNORE INTO {OFFSETS} "
                "(group_id, topic, partition_id, topic_id, next_offset, applier) "
                f"VALUES {', '.join(['%s'] * len(unknown))}",
                [(self.group, *each, "", UNSET, applier) for each in unknown],
            )
            stored = self.read()
        if ids := {each: stored[each].id for each in new}:
            self._update("owner = %s, applier = %s", [token, applier], ids.values())
            self._claimed |= ids
        self._at_most = {each: stored[each].next_offset for each in partitions}

    def release(self, partitions: Collection[Partition]) -> None:
        """Gives partitions up, so that their next owner need not kill this member's connection."""
        if ids := [self._claimed.pop(each) for each in partitions if each in self._claimed]:
            self._update("owner = NULLIF(owner, %s)", [self._target.token], ids)

    @property
    def claimed(self) -> set[Partition]:
        return set(self._claimed)

    def forget_claims(self) -> None:
        self._claimed.clear()

    def lock(self, expected: Mapping[Partition, int]) -> None:
        """The first half of the compare-and-set. Until the transaction ends, nobody else can claim."""
        rows = self._target.session.rows(
            f"SELECT id, owner, next_offset FROM {OFFSETS} FORCE INDEX (PRIMARY) WHERE id IN %s FOR UPDATE",
            [[self._claimed[each] for each in expected]],
        )
        found = {row[0]: row[1:] for row in rows}
        for partition, offset in expected.items():
            owner, stored = found.get(self._claimed[partition], (None, None))
            self._require_ours(partition, owner)
            if stored != offset:
                raise Outdated(f"The offset of {partition[0]}, partition {partition[1]}, has moved.")

    def lock_topic(self, topic: str) -> None:
        """Keeps every member from applying the topic until the transaction ends."""
        if ids := [each.id for each in self.read(topic).values()]:
            self._target.session.execute(
                f"SELECT id FROM {OFFSETS} FORCE INDEX (PRIMARY) WHERE id IN %s FOR UPDATE", [ids]
            )

    def advance(self, offsets: Mapping[Partition, int]) -> None:
        self._at_most |= offsets
        moves = {self._claimed[partition]: offset for partition, offset in offsets.items()}
        cases = " ".join(f"WHEN {row} THEN {offset}" for row, offset in moves.items())
        self._update(f"next_offset = CASE id {cases} END", [], moves)

    def set_start(self, partition: Partition, stored: StoredOffset, topic_id: str, offset: int) -> None:
        """Sets where a partition starts, unless somebody has moved it since it was read."""
        if not self._target.session.execute(
            f"UPDATE {OFFSETS} SET topic_id = %s, next_offset = %s "
            "WHERE id = %s AND owner = %s AND next_offset = %s",
            [topic_id, offset, stored.id, self._target.token, stored.next_offset],
        ):
            raise Outdated("An offset has moved.")
        self._at_most[partition] = offset

    def rewind(self, generation: Generation) -> dict[int, int]:
        """Moves the offsets back to the generation's start, and returns where they were, by partition.

        Owners notice at their next compare-and-set.
        """
        self.has_rewound = True
        starts, before = dict(enumerate(generation.starts)), {}
        for (_, number), stored in self.read(generation.topic).items():
            self._update("next_offset = LEAST(next_offset, %s)", [starts.get(number, 0)], [stored.id])
            before[number] = stored.next_offset if stored.topic_id == generation.topic_id else UNSET
        return before

    def have_passed(self, generation: Generation, marks: tuple[int, ...] | None) -> bool:
        """Whether all records below the marks are applied, by whichever member."""
        if marks is None:
            return False
        for number, mark in enumerate(marks):
            if (partition := (generation.topic, number)) in self._claimed and self._at_most.get(
                partition, mark
            ) < mark:
                return False
        reached = {
            number: stored.next_offset
            for (_, number), stored in self.read(generation.topic).items()
            if stored.topic_id == generation.topic_id
        }
        return all(reached.get(number, UNSET) >= mark for number, mark in enumerate(marks))

    def _update(self, assignments: str, parameters: list[object], ids: Collection[int]) -> None:
        self._target.session.execute(
            f"UPDATE {OFFSETS} FORCE INDEX (PRIMARY) SET {assignments} WHERE id IN %s",
            [*parameters, list(ids)],
        )

    def _require_ours(self, partition: Partition, owner: str | None) -> None:
        if owner != self._target.token:
            raise Fenced(f"Another member has taken over {partition[0]}, partition {partition[1]}.")
