"""Where a stream stands, and how that place is found on the server that answers now."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from pymysql.constants import ER

from relay.binlog.items import PositionLost
from relay.binlog.protocol.events import FIRST_OFFSET
from relay.binlog.protocol.gtid import GtidSet
from relay.core.errors import Retry, Stop
from relay.core.stored import Count, Damaged, require, validate, versioned
from relay.mysql.errors import Refused
from relay.mysql.session import Row, Session

VERSION = 1
_LONGEST_QUOTED_SET = 200


@dataclass
class StreamPosition:
    """Every transaction that ends at or before the offset, or is in the GTID set, has been handled."""

    server: str
    file: str
    offset: Count
    # None where the server has no GTIDs, or until they have been learnt from the start of a file.
    gtids: str | None = None
    # Tells the file from one of the same name after the binlog was reset.
    file_created: int | None = None
    # An operator gave the offset, so it may lie inside a transaction.
    unaligned: bool = False
    # For each transaction that is published in part: by table, the bytes of rows done and their CRC-32.
    # Bytes, because another server may pack the same rows into other events.
    partial: dict[str, dict[str, list[int]]] = field(default_factory=dict)
    # The file and offset of each XA transaction that is prepared and not yet decided.
    prepared: dict[str, list[Any]] = field(default_factory=dict)
    # What `relay skip` has asked for: a file, an offset, and "database.table" or None.
    skips: list[list[Any]] = field(default_factory=list)
    # An operator moved the position, and the stream has yet to report that.
    moved: bool = False

    def to_json(self) -> dict[str, Any]:
        return {"version": VERSION} | {
            key: value for key, value in vars(self).items() if value or key == "gtids"
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        found = validate(cls, versioned(stored, VERSION, "The binlog position"), required="gtids")
        validate(dict[str, dict[str, tuple[Count, Count]]], found.partial)
        prepared = validate(dict[str, FileOffset], found.prepared).values()
        skips = validate(list[tuple[str, Count, str | None]], found.skips)
        for file in [found.file, *(each.file for each in prepared), *(skip[0] for skip in skips)]:
            require(re.fullmatch(r".+\.[0-9]+", file), f"{file!r:.80} is not a binlog's name")
        try:
            GtidSet.parse(",".join([found.gtids or "", *(key for key in found.partial if "." not in key)]))
        except ValueError as error:
            raise Damaged(str(error)) from None
        return found


@dataclass(frozen=True)
class End:
    server: str
    file: str
    offset: int


class FileOffset(NamedTuple):
    file: str
    offset: int

    def __str__(self) -> str:
        return f"{self.file}:{self.offset}"


StartAt = FileOffset | GtidSet


def parse_file_offset(text: str) -> FileOffset:
    if match := re.fullmatch(r"([^:]+\.[0-9]+):([0-9]{1,19})", text.strip()):
        return FileOffset(match[1], max(int(match[2]), FIRST_OFFSET))
    raise ValueError(f"{text!r} is not a file and an offset. Write it as binlog.000042:1337.")


def parse_start_at(text: str) -> StartAt:
    try:
        if gtids := "." not in text and GtidSet.parse(text):
            return gtids
        return parse_file_offset(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a binlog position. Give a GTID set, as in "
            "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5, or a file and an offset, as in binlog.000042:1337."
        ) from None


def order(file: str, offset: int) -> tuple[int, int]:
    """Sorts places in one server's binlog. The names alone do not, once their numbers gain a digit."""
    return int(file.rpartition(".")[2]), offset


def describe(position: dict[str, Any]) -> str:
    place = f"{position['file']}:{position['offset']}"
    return f"{place} (GTIDs {position['gtids']})" if position["gtids"] else place


def binlog_status(session: Session) -> Row:
    try:
        status = session.row("SHOW BINARY LOG STATUS")
    except Refused as error:
        if error.code != ER.PARSE_ERROR:
            raise
        status = session.row("SHOW MASTER STATUS")  # Before MySQL 8.2.
    if status is None:
        raise Stop(f"{session.place} keeps no binlog. Remove skip-log-bin from its settings, and restart it.")
    return status


def server_end(session: Session) -> End:
    return End(session.value("SELECT @@server_uuid"), *binlog_status(session)[:2])


def has_reached(position: dict[str, Any], end: End) -> bool:
    return position["server"] == end.server and order(position["file"], position["offset"]) >= order(
        end.file, end.offset
    )


def binlog_files(session: Session) -> dict[str, int]:
    """Their sizes by name, oldest first."""
    return {row[0]: row[1] for row in session.rows("SHOW BINARY LOGS")}


def has_gtids(session: Session) -> bool:
    return bool(session.value("SELECT @@gtid_mode") == "ON")


def current_position(session: Session) -> dict[str, Any]:
    end = server_end(session)
    return StreamPosition(end.server, end.file, end.offset, _settled_gtids(session)).to_json()


def committing_gtids(session: Session) -> str:
    return re.sub(r"#\d+", "", session.value("SELECT @@global.gtid_owned"))


def _settled_gtids(session: Session) -> str | None:
    """A transaction is in the binlog before it is in gtid_executed, and would leave a hole in the set."""
    if not has_gtids(session):
        return None
    committing = committing_gtids(session)
    if committing and session.value("SELECT WAIT_FOR_EXECUTED_GTID_SET(%s, 2)", [committing]):
        return None
    return str(_executed(session))


def _executed(session: Session) -> GtidSet:
    return GtidSet.parse(session.value("SELECT @@global.gtid_executed"))


def position_at(session: Session, start: StartAt) -> dict[str, Any]:
    end = server_end(session)
    if isinstance(start, FileOffset):
        files = binlog_files(session)
        if start.offset > files.get(start.file, 0):
            raise Stop(
                f"{session.place} has no binlog position {start}. Its binlog runs from {next(iter(files))} "
                f"to {end.file}:{end.offset}. Give a position in that range, or start with a snapshot."
            )
        return StreamPosition(end.server, *start, unaligned=True).to_json()
    if not has_gtids(session):
        raise Stop(f"{session.place} does not have gtid_mode=ON. Give a file and an offset instead of GTIDs.")
    try:
        return _find_by_gtids(session, StreamPosition(end.server, "", 0, str(start))).to_json()
    except PositionLost as lost:
        raise Stop(
            f"{lost.cause} Give the whole set of GTIDs that are already handled, or start with a snapshot."
        ) from None


def check_position(session: Session, position: dict[str, Any]) -> None:
    locate(session, StreamPosition.from_json(position))


def locate(session: Session, position: StreamPosition) -> StreamPosition:
    """The same position, as a file and an offset on this server."""
    server = session.value("SELECT @@server_uuid")
    files = binlog_files(session)
    place = FileOffset(position.file, position.offset)
    if server == position.server:
        # After a reset the same GTIDs are handed out again, so they prove nothing here.
        is_beyond_last_file = order(position.file, 0) > order(list(files)[-1], 0)
        if is_beyond_last_file or position.offset > files.get(position.file, position.offset):
            raise PositionLost(
                f"The binlog of {session.place} ends before {place}: it was reset or restored."
            )
        if position.file in files:
            return position
    if position.gtids is not None and has_gtids(session):
        if server != position.server:
            position = replace(position, server=server, prepared={}, skips=[])
        return _find_by_gtids(session, position)
    if server != position.server:
        raise PositionLost(
            f"{session.place} is the server {server}, but the position {place} belongs to {position.server}, "
            "and without GTIDs it means nothing on another."
        )
    raise PositionLost(f"{session.place} has purged {position.file}, which holds changes not yet published.")


def _find_by_gtids(session: Session, position: StreamPosition) -> StreamPosition:
    """The newest file before which all is handled. The stream passes what is handled in it."""
    handled, executed = GtidSet.parse(position.gtids or ""), _executed(session)
    published = GtidSet.parse(",".join([str(handled), *(key for key in position.partial if "." not in key)]))
    if unknown := published - executed:
        if not published.shares_a_source_with(executed):
            raise PositionLost(
                f"{session.place} is another server: it has none of the GTIDs {short_gtids(unknown)}."
            )
        cause = f"{session.place} lacks the transactions {short_gtids(unknown)}, which the position includes."
        if session.value("SELECT @@read_only"):
            raise Retry(f"{cause} It is read-only, so it may be a replica that has yet to catch up.")
        raise PositionLost(cause)

    def unhandled_before(file: str) -> GtidSet:
        first_events = session.rows("SHOW BINLOG EVENTS IN %s LIMIT 2", [file])
        return GtidSet.parse("".join(row[5] for row in first_events if row[2] == "Previous_gtids")) - handled

    files = list(binlog_files(session))
    usable = bisect_left(files, True, key=lambda file: bool(unhandled_before(file)))
    if not usable:
        raise PositionLost(
            f"{session.place} has purged the binlog of {short_gtids(unhandled_before(files[0]))}, "
            "which is not yet published."
        )
    return replace(position, file=files[usable - 1], offset=FIRST_OFFSET, file_created=None, unaligned=False)


def short_gtids(gtids: GtidSet) -> str:
    text = str(gtids)
    return text if len(text) <= _LONGEST_QUOTED_SET else f"{text[:_LONGEST_QUOTED_SET]}..."
