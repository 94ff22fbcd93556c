"""Keeps a table equal to each captured one."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple, NoReturn, Protocol

from confluent_kafka import Message
from pymysql.constants import ER

from relay.core import advice
from relay.core.errors import Stop
from relay.kafka.headers import have_equal_headers, record_headers
from relay.kafka.offsets import LARGEST_OFFSET
from relay.model.generation import HEADER, Stamp
from relay.model.names import fold_name
from relay.mysql.errors import Refused
from relay.mysql.session import Row, Session
from relay.sink.applier import Applier, Partition, PartitionOffsets, Runs, Write
from relay.sink.errors import ANOTHER_DATABASE, Outdated
from relay.sink.inspection import staying_plain
from relay.sink.mirror.options import MirrorOptions
from relay.sink.mirror.rows import RowWrite, renderer
from relay.sink.mirror.tables import MirrorTables, destination
from relay.sink.offsets import Offsets
from relay.sink.schema_follower import covers
from relay.sink.state import Mirror, Published, are_current
from relay.sink.target import TargetConnection

_DEFAULT_OPTIONS = MirrorOptions()


class PublishedTables(Protocol):
    """What the relays have published: a `SchemaFollower`, or the copy in the sink's own tables."""

    @property
    def tables(self) -> Mapping[str, Published]: ...

    def explain(self, topic: str, stamp: Stamp) -> Published: ...

    def servers(self, relay: str) -> set[str]: ...


class _Part(NamedTuple):
    """Statements for the records of one topic that have the same stamp."""

    topic: str
    stamp: Stamp
    # None for a generation that is superseded.
    statements: list[RowWrite] | None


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
        self._mirrors: dict[str, Mirror] = {}

    def clear_cache(self) -> None:
        self._mirrors.clear()
        self._tables.clear_cache()

    def sync_schema(self, topics: Collection[str]) -> None:
        for topic in sorted(topics):
            if (published := self._published.tables.get(topic)) is None:
                continue
            self._tables.require_writable(topic)
            mirror = self._mirrors.get(topic)
            if mirror is None or self._is_behind(mirror, published) or self._tables.is_due(mirror):
                _require_json(topic, published.generation.format)
                refuse_own_source(self._target.session, published, self._published.servers(published.relay))
                self._mirrors[topic] = self._tables.sync(published)

    def _is_behind(self, mirror: Mirror, published: Published) -> bool:
        if published.progress == mirror.published.progress:
            is_redefined = published.definition is not mirror.published.definition
            return is_redefined or published.generation.stale != mirror.generation.stale
        return published.progress > mirror.published.progress

    def resume_at(self, held: PartitionOffsets, topic_id: str, offset: int | None) -> int:
        mirror = self._mirrors.get(held.topic)
        if mirror is None:
            return held.first if offset is None or held.loss(topic_id, offset) else offset
        generation = mirror.generation
        if mirror.phase == "ended":
            return held.end if offset is None or held.loss(topic_id, offset) else offset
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
            _require_snapshot(mirror, loss)
        return start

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
            _require_snapshot(mirror, cause)

    def prepare(self, runs: Runs) -> Write:
        """The runs may come from any partitions, and must hold whole batches where those are numbered."""
        by_stamp: dict[tuple[str, bytes | None], list[Message]] = defaultdict(list)
        for (topic, _), run in runs.items():
            for header, records in _by_header(_last_of_each_key(run)):
                by_stamp[topic, header] += records
        parts = _deletes_first([self._render(*place, records) for place, records in by_stamp.items()])

        def write() -> None:
            tables = {
                name: topic
                for topic, _ in runs
                if (each := self._mirrors.get(topic)) and (name := destination(each))
            }
            with staying_plain(self._target.session, tables):
                written = [mirror for part in parts if (mirror := self._write(*part))]
            # Checked after the writes, since from then until the commit nobody can rename these tables.
            if not are_current(self._target.session, written):
                raise Outdated("Another member has begun a later generation.")

        return write

    def _render(self, topic: str, header: bytes | None, records: list[Message]) -> _Part:
        if header is None and topic not in self._published.tables:
            raise Stop(
                f"{topic} was not written by `relay cdc`, so it cannot be mirrored. "
                "Narrow --topic, or for outbox events give --table or --handler, as in "
                f"{advice.again(table='latest_events')}."
            )
        stamp = Stamp.decode(header)
        published = self._published.explain(topic, stamp)
        if stamp.generation < published.generation.number:
            return _Part(topic, stamp, None)
        _require_json(topic, stamp.format)
        schema = published.schemas[published.generation.schema_ids.index(stamp.schema_id)]
        # `sync_schema` says why a table without a key cannot be mirrored.
        if not schema.key:
            return _Part(topic, stamp, None)
        return _Part(topic, stamp, renderer(schema).statements(records))

    def _write(self, topic: str, stamp: Stamp, statements: list[RowWrite] | None) -> Mirror | None:
        """Returns the mirror, unless the records were skipped."""
        mirror = self._mirrors.get(topic)
        if mirror is None or not covers(mirror.published, stamp):
            raise Outdated(f"The table of {topic} is not ready for its records.")
        if stamp.generation < mirror.generation.number or (table := destination(mirror)) is None:
            return None
        if statements is None:
            raise Outdated(f"The next generation of {topic} must be stored before this one is skipped.")
        try:
            for statement in statements:
                statement.apply(self._target, table)
        except Refused as error:
            if error.code == ER.NO_SUCH_TABLE:
                raise Outdated(f"The table {table} has been swapped in or removed.") from None
            raise Stop(f"{error} No record of {topic} can be applied until {table} is corrected.") from None
        return mirror


def _start(mirror: Mirror, partition: int) -> int:
    starts = mirror.generation.starts
    return starts[partition] if partition < len(starts) else 0


def _require_snapshot(mirror: Mirror, loss: str) -> NoReturn:
    raise Stop(f"{loss}. Run {mirror.published.resnapshot}, and start the sink once the relay has begun it.")


def _require_json(topic: str, record_format: str) -> None:
    if record_format != "json":
        raise Stop(
            f"{topic} is in the format {record_format}, which does not keep every value, and a mirror reads "
            "only json. Run a `relay cdc` with the default --format and another --name and --topic-prefix."
        )


def _deletes_first(parts: list[_Part]) -> list[_Part]:
    """MySQL may take two keys for the same, as 'a' and 'A'. The one that is still there must come last."""
    return [
        part._replace(statements=part.statements and [s for s in part.statements if s.deletes == deletes])
        for deletes in (True, False)
        for part in parts
    ]


def _last_of_each_key(run: Sequence[Message]) -> Collection[Message]:
    last = dict(zip(map(Message.key, run), run, strict=True))
    if last.pop(None, None) is None:
        return last.values()
    keyless = [record for record in run if record.key() is None]
    return [*last.values(), *keyless]


def _by_header(records: Collection[Message]) -> Iterable[tuple[bytes | None, Iterable[Message]]]:
    if have_equal_headers(records):
        return [(dict(record_headers(next(iter(records)))).get(HEADER), records)]
    return [(dict(headers).get(HEADER), list(same)) for headers, same in groupby(records, record_headers)]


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
