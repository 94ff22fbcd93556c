"""Keeps a table equal to each captured one."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, NoReturn, Protocol

from confluent_kafka import Message
from pymysql.constants import ER

from relay.core import advice
from relay.core.errors import BadRecord, Stop
from relay.core.redact import may_quote_record
from relay.kafka.offsets import LARGEST_OFFSET
from relay.model.evolution import row_upgrade
from relay.model.generation import Stamp
from relay.model.names import fold_name
from relay.mysql.errors import LockTimeout, Refused
from relay.mysql.session import Row, Session
from relay.sink.applier import Applier, Partition, PartitionOffsets, Runs, Write
from relay.sink.blocking import blockers
from relay.sink.errors import ANOTHER_DATABASE, Locked, Outdated, Parked
from relay.sink.inspection import staying_plain
from relay.sink.mirror import keyless
from relay.sink.mirror.evolution import staying_unaltered
from relay.sink.mirror.folding import folded, stretches
from relay.sink.mirror.multiset import Multiset
from relay.sink.mirror.options import MirrorOptions
from relay.sink.mirror.outgoing import OutgoingTables
from relay.sink.mirror.rows import RowWrite, renderer
from relay.sink.mirror.tables import MirrorTables, destination
from relay.sink.mirror.views import MirrorViews, Views
from relay.sink.offsets import Offsets
from relay.sink.schema_follower import covers
from relay.sink.state import Mirror, Published, are_current
from relay.sink.target import TargetConnection

_DEFAULT_OPTIONS = MirrorOptions()
# In each partition. A sink that is further behind goes straight to the new generation.
_MOST_SUPERSEDED = 100_000


# A table without a key has one step for its records, which is the error if one of them is bad.
_Step = RowWrite | Multiset | BadRecord


class PublishedTables(Protocol):
    """What the relays have published: a `SchemaFollower`, or the copy in the sink's own tables."""

    @property
    def tables(self) -> Mapping[str, Published]: ...

    @property
    def views(self) -> Views | None: ...

    def explain(self, topic: str, stamp: Stamp) -> Published: ...

    def servers(self, relay: str) -> set[str]: ...

    def last_said_of(self, published: Published) -> Published: ...


class _Part(NamedTuple):
    """The records of one topic that have the same stamp."""

    topic: str
    stamp: Stamp
    records: list[Message]
    # None where a later generation is known, so that the mirror will most likely skip them.
    steps: Sequence[_Step] | None
    # The steps fit a table that has the last of these.
    schema_ids: tuple[str, ...]


class MirrorApplier(Applier):
    description = "mirror"
    supersedes = True
    # The delete itself, and its tombstone.
    records_per_delete = 2

    def __init__(
        self,
        target: TargetConnection,
        offsets: Offsets,
        published: PublishedTables,
        options: MirrorOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._target = target
        self._published = published
        self._tables = MirrorTables(target, offsets, options)
        self._outgoing = OutgoingTables(target)
        self._views = MirrorViews(target, offsets.group, options.excluded_views)
        self._mirrors: dict[str, Mirror] = {}
        # By topic, the generation whose shadow table is being filled without trouble.
        self._filling: dict[str, Published] = {}
        # The topics where that is finished first, although a later generation has begun.
        self._finishing: set[str] = set()

    def clear_cache(self) -> None:
        self._mirrors.clear()
        self._tables.clear_cache()

    def sync_schema(self, topics: Collection[str]) -> None:
        # First too, since a new table may have taken a view's name.
        self._views.sync(self._published.views, self._published.tables)
        for topic in sorted(topics):
            if (newest := self._published.tables.get(topic)) is None:
                continue
            self._tables.require_writable(topic)
            self._finishing.discard(topic)
            if (earlier := self._worth_finishing(newest)) and self._sync(earlier).filling:
                self._finishing.add(topic)
            else:
                self._sync(newest)
        self._views.sync(self._published.views, self._published.tables)

    def _worth_finishing(self, newest: Published) -> Published | None:
        """A mirror that always went on to the newest generation might never catch up with any."""
        generation = newest.generation
        begun = self._filling.get(generation.topic)
        if begun is None or begun.generation.number >= generation.number or generation.ended:
            return None
        begun = self._published.last_said_of(begun)
        is_complete = begun.generation.whole_at is not None
        return begun if is_complete and begun.generation.topic_id == generation.topic_id else None

    def _sync(self, published: Published) -> Mirror:
        topic = published.generation.topic
        mirror = self._mirrors.get(topic)
        if mirror is None or self._is_behind(mirror, published) or self._tables.is_due(mirror):
            _require_json(topic, published.generation.format)
            refuse_own_source(self._target.session, published, self._published.servers(published.relay))
            self._mirrors.pop(topic, None)
            self._filling.pop(topic, None)
            try:
                mirror = self._mirrors[topic] = self._tables.sync(published)
            except LockTimeout:
                raise self._locked(topic, published.generation.table) from None
            self._outgoing.follow(mirror, self._tables.replaced.pop(topic, None))
            self._views.note_changed_table()
            if mirror.filling:
                self._filling[topic] = mirror.published
        return mirror

    def _is_behind(self, mirror: Mirror, published: Published) -> bool:
        if published.progress == mirror.published.progress:
            is_redefined = published.definition is not mirror.published.definition
            ours, theirs = mirror.generation, published.generation
            return is_redefined or (ours.stale, ours.excluded) != (theirs.stale, theirs.excluded)
        return published.progress > mirror.published.progress

    def resume_at(self, held: PartitionOffsets, topic_id: str, offset: int | None) -> int:
        mirror = self._mirrors.get(held.topic)
        if mirror is None:
            return held.first if offset is None or held.loss(topic_id, offset) else offset
        generation = mirror.generation
        if mirror.phase == "ended":
            return held.end if offset is None or held.loss(topic_id, offset) else offset
        if offset is None and held.partition == 0:
            keyless.require_empty(self._target.session, mirror, destination(mirror))
        if offset is not None and self._feeds_outgoing_table(mirror, held, topic_id, offset):
            return offset
        # Earlier generations are superseded, so it does not matter what became of their records.
        start = _start(mirror, held.partition)
        if offset is None and generation.snapshot == "never":
            start = max(start, held.first)
        if (
            offset is not None
            and topic_id == generation.topic_id
            and not (mirror.filling and offset > held.end)
        ):
            start = max(start, offset)
        if loss := held.loss(generation.topic_id, start):
            # The table is gone at the source, so no snapshot could ever follow.
            if generation.ended:
                return held.end
            self._require_snapshot(mirror, loss)
        return start

    def _feeds_outgoing_table(
        self, mirror: Mirror, held: PartitionOffsets, topic_id: str, offset: int
    ) -> bool:
        """Whether the table that readers still see needs the last records before the new generation."""
        return (
            self._outgoing.takes_changes(mirror.topic)
            and topic_id == mirror.generation.topic_id
            and 0 < _start(mirror, held.partition) - offset <= _MOST_SUPERSEDED
            and not held.loss(topic_id, offset)
        )

    def blocked(self) -> Mapping[str, str]:
        return self._tables.blocked_indexes() | self._views.blocked

    def ends_at(self, topic: str) -> tuple[int, ...] | None:
        mirror = self._mirrors.get(topic)
        return mirror.generation.ends if mirror and mirror.phase == "ended" else None

    def empty_at(self, partition: Partition) -> int | None:
        mirror = self._mirrors.get(partition[0])
        if mirror is None or mirror.phase == "ended":
            return LARGEST_OFFSET
        if mirror.phase == "adopted" and mirror.generation.snapshot == "never":
            return None
        return _start(mirror, partition[1])

    def on_missed_deletes(self, topic: str, cause: str) -> None:
        mirror = self._mirrors[topic]
        # No snapshot could follow for a table that has ended.
        if not mirror.generation.ended:
            self._require_snapshot(mirror, cause)

    def prepare(self, runs: Runs) -> Write:
        """The runs may come from any partitions, and must hold whole batches where those are numbered."""
        stamped: dict[str, list[tuple[Stamp, Sequence[Message]]]] = defaultdict(list)
        by_stamp: dict[tuple[str, Stamp], list[Message]] = defaultdict(list)
        for (topic, _), run in runs.items():
            found = [(self._stamp(topic, header), records) for header, records in stretches(run)]
            stamped[topic] += found
            for stamp, records in folded(found):
                by_stamp[topic, stamp] += records
        parts = [
            _Part(topic, stamp, records, _render(published, stamp, records), published.generation.schema_ids)
            for (topic, stamp), records in by_stamp.items()
            for published in [self._published.explain(topic, stamp)]
        ]

        def write() -> None:
            steps = [(mirror, step) for part in parts for mirror, step in self._steps(part)]
            mirrors = [self._mirrors[topic] for topic in stamped]
            session = self._target.session
            by_table = {name: each for each in mirrors if (name := destination(each))}
            topics = {name: each.topic for name, each in by_table.items()}
            with staying_unaltered(session, by_table), staying_plain(session, topics):
                # MySQL may take two keys for the same, as 'a' and 'A'. The one that stays must come last.
                for mirror, step in sorted(steps, key=lambda each: not _deletes(each[1])):
                    self._write(mirror, step)
            for mirror in mirrors:
                try:
                    self._outgoing.apply(mirror, stamped[mirror.topic])
                except LockTimeout:
                    raise self._locked(mirror.topic, mirror.table) from None
            # Checked after the writes, since from then until the commit nobody can rename these tables.
            if not are_current(session, [mirror for mirror, _ in steps]):
                raise Outdated("Another member has begun a later generation.")

        return write

    def _stamp(self, topic: str, header: bytes | None) -> Stamp:
        if header is None and topic not in self._published.tables:
            cause = (
                f"{topic} was not written by `relay cdc`, so it cannot be mirrored. Leave it out with "
                "--exclude-topic, or for outbox events give --table or --handler, as in "
                f"{advice.again(table='latest_events')}."
            )
            raise Parked(topic, cause) if self._published.tables else Stop(cause)
        return Stamp.decode(header)

    def _steps(self, part: _Part) -> list[tuple[Mirror, _Step]]:
        """None for records of another generation than the mirror's."""
        mirror, stamp = self._mirrors.get(part.topic), part.stamp
        if mirror and stamp.generation > mirror.generation.number and part.topic in self._finishing:
            # The offsets are moved back when the mirror goes on to a later generation.
            return []
        if mirror is None or not covers(mirror.published, stamp):
            if part.topic in self._finishing:
                # Nothing more will be said of that generation.
                self._filling.pop(part.topic, None)
            raise Outdated(f"The table of {part.topic} is not ready for its records.")
        if destination(mirror) is None or stamp.generation < mirror.generation.number:
            return []
        steps = part.steps
        if steps is None or part.schema_ids != mirror.generation.schema_ids:
            steps = _render(mirror.published, stamp, part.records)
        return [(mirror, step) for step in steps or ()]

    def _write(self, mirror: Mirror, step: _Step) -> None:
        table = str(destination(mirror))
        try:
            if isinstance(step, RowWrite):
                step.apply(self._target, table)
            else:
                self._count(mirror, table, step)
        except LockTimeout:
            raise self._locked(mirror.topic, table) from None
        except Refused as error:
            if error.code == ER.NO_SUCH_TABLE:
                raise Outdated(f"The table {table} has been swapped in or removed.") from None
            self._park(
                mirror, f"{error} No record of {mirror.topic} can be applied until {table} is corrected."
            )

    def _count(self, mirror: Mirror, table: str, step: Multiset | BadRecord) -> None:
        """There are no dead letters: nothing says which row a later record of the table depends on."""
        is_partial = mirror.generation.snapshot == "never"
        try:
            if isinstance(step, BadRecord):
                raise step
            step.apply(self._target, table, "owe" if mirror.filling else "ignore" if is_partial else "fail")
        except BadRecord as error:
            cause = may_quote_record(str(error)).rstrip(".")
            self._require_snapshot(
                mirror, f"{mirror.generation} has no key, so no record can be left out. {cause}"
            )

    def _require_snapshot(self, mirror: Mirror, loss: str) -> NoReturn:
        self._park(mirror, f"{loss}. To have the mirror built again, run {mirror.published.resnapshot}.")

    def _locked(self, topic: str, table: str) -> Locked:
        session = self._target.session
        return Locked(topic, table, session.place, blockers(session, table))

    def _park(self, mirror: Mirror, cause: str) -> NoReturn:
        # A later generation may be the cure, so it no longer waits for this one.
        self._filling.pop(mirror.topic, None)
        raise Parked(mirror.topic, cause) from None


def _render(published: Published, stamp: Stamp, records: list[Message]) -> Sequence[_Step] | None:
    """None unless the records are of this generation, and in a format that `sync_schema` accepts."""
    generation = published.generation
    if stamp.generation != generation.number or stamp.format != "json":
        return None
    schema = published.schemas[generation.schema_ids.index(stamp.schema_id)]
    newest = published.schemas[-1]
    if schema.key:
        upgrade = None if schema.id == newest.id else row_upgrade(schema, newest, generation.fills)
        return renderer(newest).statements(records, upgrade)
    try:
        return [Multiset(newest, generation.fills, records)]
    except BadRecord as error:
        return [error]


def _deletes(step: _Step) -> bool:
    return isinstance(step, RowWrite) and step.deletes


def _start(mirror: Mirror, partition: int) -> int:
    starts = mirror.generation.starts
    return starts[partition] if partition < len(starts) else 0


def _require_json(topic: str, record_format: str) -> None:
    if record_format == "json":
        return
    name, _, shape = record_format.partition("+")
    if name != "json":
        cause = f"is in the format {name}, which does not keep every value, and a mirror reads only json"
        fix = "with the default --format"
    elif shape == "flat":
        cause, fix = "has flat records, which lack the envelope that a mirror reads", "without --flatten"
    else:
        cause, fix = (
            "has other keys than its table, so they may not tell its rows apart",
            "without --key-columns",
        )
    raise Parked(topic, f"{topic} {cause}. Run a `relay cdc` {fix}, under another --name and --topic-prefix.")


def refuse_own_source(session: Session, published: Published, servers: set[str]) -> None:
    server, database, ignores_case = _identity(session)
    source = published.generation.database
    if server in servers and (
        fold_name(source) == fold_name(database) if ignores_case else source == database
    ):
        raise Stop(f"{session.place} is where {published.generation.topic} comes from. {ANOTHER_DATABASE}")


@lru_cache(maxsize=1)
def _identity(session: Session) -> Row:
    return session.rows("SELECT @@server_uuid, DATABASE(), @@lower_case_table_names")[0]
