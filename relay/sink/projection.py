"""`--table`: one row for each aggregate, with its latest event."""

from collections.abc import Sequence

from confluent_kafka import Message

from relay.errors import BadInput, BadRecord, Stop
from relay.kafka.headers import record_headers
from relay.mysql.session import quote
from relay.sink import inspection
from relay.sink.applier import Applier, Partition, Runs, Write
from relay.sink.event import aggregate_type_of
from relay.sink.names import is_sink_table
from relay.sink.state import TABLE_OPTIONS
from relay.sink.target import Target, joined

_KEY = ("aggregate_type", "aggregate_id")
# The last two decide which of two events is the later, so they must be assigned last.
_COLUMNS = {
    "aggregate_type": "VARCHAR(255) NOT NULL",
    "aggregate_id": "VARCHAR(255) NOT NULL",
    "event_id": "VARCHAR(255) NULL",
    "event_type": "VARCHAR(255) NULL",
    "payload": "LONGBLOB NOT NULL",
    "kafka_offset": "BIGINT NOT NULL",
    "kafka_timestamp_ms": "BIGINT NOT NULL",
    "kafka_partition": "INT NOT NULL",
}
_DEFINITION = ", ".join(f"{name} {kind}" for name, kind in _COLUMNS.items())
# After a topic gains partitions, an aggregate's older events may arrive last, from its old partition.
_IS_LATER = "{0}.kafka_partition = {1}.kafka_partition OR {0}.kafka_timestamp_ms >= {1}.kafka_timestamp_ms"


class Projection(Applier):
    def __init__(self, target: Target, table: str) -> None:
        if not 0 < len(table) <= 64 or is_sink_table(table):
            raise BadInput(f"{table!r} cannot be --table. Use 1 to 64 characters, and no leading _relay_.")
        self.description = f"table {table}"
        self._target = target
        self._table = table
        name = quote(table)
        alias = "newer" if table.lower() == "new" else "new"
        is_later = _IS_LATER.format(alias, name)
        updates = (f"{c} = IF({is_later}, {alias}.{c}, {name}.{c})" for c in _COLUMNS if c not in _KEY)
        self._insert = f"INSERT INTO {name} ({', '.join(_COLUMNS)}) VALUES ".encode()
        self._update = f" AS {alias} ON DUPLICATE KEY UPDATE {', '.join(updates)}".encode()
        self._delete = f"DELETE {name} FROM {name} FORCE INDEX (PRIMARY) WHERE ".encode()

    def start(self) -> None:
        session, table = self._target.session, self._table
        creation = (
            f"CREATE TABLE IF NOT EXISTS {quote(table)} ({_DEFINITION}, PRIMARY KEY ({', '.join(_KEY)}))"
        )
        if not (columns := inspection.columns(session, table)):
            self._target.alter(f"{creation} {TABLE_OPTIONS}")
            return
        if missing := [name for name in _COLUMNS if name not in columns]:
            raise Stop(
                f"{session.place}: the table {table} lacks {', '.join(missing)}. "
                f"Choose a new --table, or give it these columns: {_DEFINITION}."
            )
        inspection.require_plain(session, table, _KEY)

    def prepare(self, runs: Runs) -> Write:
        statements = [each for partition, run in runs.items() for each in self._statements(partition, run)]

        def write() -> None:
            for statement in statements:
                self._target.write(statement)
            inspection.require_still_plain(self._target.session, [self._table])

        return write

    def _statements(self, partition: Partition, run: Sequence[Message]) -> list[bytes]:
        topic, number = partition
        kind = _string(aggregate_type_of(topic).encode())
        rows, deletions = [], []
        for key, record in dict(zip(map(Message.key, run), run, strict=True)).items():
            if key is None:
                raise BadRecord("The record has no key, so it belongs to no aggregate.")
            payload, time = record.value(), record.timestamp()[1]
            if payload is None:
                deletions.append(
                    b"(aggregate_type=%b AND aggregate_id=%b "
                    b"AND (kafka_partition=%d OR kafka_timestamp_ms<=%d))"
                    % (kind, _string(key), number, time)
                )
                continue
            headers = dict(record_headers(record))
            texts = b",".join(map(_string, (key, headers.get("id"), headers.get("type"), payload)))
            rows.append(b"(%b,%b,%d,%d,%d)" % (kind, texts, record.offset() or 0, time, number))
        return [
            *(self._insert + values + self._update for values in joined(rows)),
            *(self._delete + keys for keys in joined(deletions, 500, b" OR ")),
        ]


def _string(value: bytes | None) -> bytes:
    """Text where it can be, since a JSON column takes no binary string."""
    if value is None:
        return b"NULL"
    try:
        value.decode()
    except UnicodeDecodeError:
        return b"X'%b'" % value.hex().encode()
    return b"'%b'" % value.replace(b"\\", b"\\\\").replace(b"'", b"''")
