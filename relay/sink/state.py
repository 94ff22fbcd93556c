"""Creates the tables that a sink keeps in its database, and reads what they say of mirrors."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

import orjson
from pymysql.constants import ER
from pymysql.converters import escape_string

from relay import inbox
from relay.core import advice
from relay.core.errors import Stop
from relay.core.stored import Damaged, parse, require, require_version, validate
from relay.model import sink_tables
from relay.model.definitions import TableDefinition
from relay.model.evolution import fills_by_name
from relay.model.generation import Generation
from relay.model.schema import TableSchema
from relay.mysql.errors import Refused
from relay.mysql.session import Session, quote
from relay.sink import inspection

STATE_VERSION = 1
TABLE_OPTIONS = "ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin"

_TABLES = {
    sink_tables.OFFSETS: """
        id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
        group_id VARCHAR(255) NOT NULL,
        topic VARCHAR(249) NOT NULL,
        partition_id INT NOT NULL,
        topic_id VARCHAR(64) NOT NULL,
        next_offset BIGINT NOT NULL,
        applier TEXT NOT NULL,
        owner VARCHAR(64) NULL,
        UNIQUE KEY place (group_id, topic, partition_id)""",
    sink_tables.MIRRORS: """
        table_name VARCHAR(64) NOT NULL PRIMARY KEY,
        group_id VARCHAR(255) NOT NULL,
        generation BIGINT NOT NULL,
        phase VARCHAR(16) NOT NULL,
        published LONGBLOB NOT NULL""",
    sink_tables.DEAD_LETTERS: """
        id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
        group_id VARCHAR(255) NOT NULL,
        topic VARCHAR(249) NOT NULL,
        partition_id INT NOT NULL,
        record_offset BIGINT NOT NULL,
        record_time_ms BIGINT NOT NULL,
        record_key LONGBLOB NULL,
        record_value LONGBLOB NULL,
        record_headers LONGBLOB NOT NULL,
        cause TEXT NOT NULL,
        waiting BOOL NOT NULL,
        copied BOOL NOT NULL DEFAULT FALSE,
        failed_at DATETIME(3) NOT NULL,
        KEY heads (group_id, waiting, topic),
        KEY line (topic, record_key(255)),
        KEY uncopied (group_id, copied)""",
    # Last, so that its row shows that all the others exist.
    sink_tables.VERSION: "id TINYINT NOT NULL PRIMARY KEY, version INT NOT NULL, identity CHAR(32) NOT NULL",
}

# Each is created when a sink first needs it. A sink that ignores them misreads nothing, so they are part of
# the same version: a time that is left behind only makes the next check stricter.
_OPTIONAL_TABLES = {
    sink_tables.READ_TIMES: """
        group_id VARCHAR(255) NOT NULL,
        topic VARCHAR(249) NOT NULL,
        partition_id INT NOT NULL,
        safe_at_ms BIGINT NOT NULL,
        PRIMARY KEY (group_id, topic, partition_id)""",
    sink_tables.SUBSCRIPTIONS: "group_id VARCHAR(255) NOT NULL PRIMARY KEY, topics MEDIUMTEXT NOT NULL",
    sink_tables.BATCHES: """
        group_id VARCHAR(255) NOT NULL,
        relay VARCHAR(249) NOT NULL,
        batch BIGINT NOT NULL,
        PRIMARY KEY (group_id, relay)""",
    sink_tables.TEMPLATES: """
        group_id VARCHAR(255) NOT NULL,
        template VARCHAR(500) NOT NULL,
        PRIMARY KEY (group_id, template)""",
    sink_tables.VIEWS: """
        view_name VARCHAR(64) NOT NULL PRIMARY KEY,
        group_id VARCHAR(255) NOT NULL,
        digest VARCHAR(64) NOT NULL""",
}

# What it means to go on without each table.
_LOSSES = {
    sink_tables.OFFSETS: "every record that Kafka still has is applied again",
    sink_tables.MIRRORS: "every mirror is built again",
    sink_tables.DEAD_LETTERS: "its dead letters are never applied",
}

# "filling": rows go to a shadow table. "adopted": they go to a table that the user made.
Phase = Literal["filling", "live", "adopted", "ended"]


@dataclass(frozen=True)
class Published:
    """What a relay says of one table."""

    relay: str
    generation: Generation
    # The generation's schemas, oldest first.
    schemas: tuple[TableSchema, ...]
    # The latest, which may be for another schema. The sink does not store it.
    definition: TableDefinition | None = field(default=None, compare=False)

    @property
    def progress(self) -> tuple[int, int, bool, bool]:
        """Orders two descriptions of the same topic: the later one is greater."""
        generation = self.generation
        return generation.number, len(self.schemas), generation.whole_at is not None, bool(generation.ended)

    @property
    def resnapshot(self) -> str:
        # A comma would end the pattern.
        return advice.command("resnapshot", name=self.relay, table=str(self.generation).replace(",", "?"))

    def encode(self) -> bytes:
        schemas = [schema.to_json() for schema in self.schemas]
        return orjson.dumps({"relay": self.relay, "generation": vars(self.generation), "schemas": schemas})

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        fields = validate(dict[str, Any], parse(stored))
        generation = Generation.from_json(fields.get("generation"))
        schemas = tuple(map(TableSchema.from_json, validate(list[Any], fields.get("schemas"))))
        require(len(schemas) == len(generation.schema_ids), "it lacks a schema")
        return cls(validate(str, fields.get("relay")), generation, schemas)


@dataclass(frozen=True)
class Mirror:
    table: str
    group: str
    phase: Phase
    published: Published

    @property
    def generation(self) -> Generation:
        return self.published.generation

    @property
    def topic(self) -> str:
        return self.generation.topic

    @property
    def relay(self) -> str:
        return self.published.relay

    @property
    def schema(self) -> TableSchema:
        """The source's table, less the excluded columns."""
        return self.published.schemas[-1]

    @property
    def definition(self) -> TableDefinition | None:
        """None until the relay has read it for this generation and this schema."""
        found, generation = self.published.definition, self.generation
        fits = (
            found
            and found.generation == generation.number
            and generation.schema_ids[-1:] == (found.schema_id,)
        )
        return found if fits else None

    @property
    def fills(self) -> dict[str, Any]:
        """By the columns' present names."""
        return fills_by_name(self.schema, self.generation.fills)

    @property
    def excluded(self) -> tuple[str, ...]:
        return self.generation.excluded

    @property
    def filling(self) -> bool:
        return self.phase == "filling"


def read_identity(session: Session) -> str | None:
    """A random id that tells this database from others of its name. None if no sink has run in it."""
    try:
        row = session.row(f"SELECT version, identity FROM {sink_tables.VERSION}")
    except Refused as error:
        if error.code != ER.NO_SUCH_TABLE:
            raise
        return None
    if row is None:
        return None
    try:
        require_version(row[0], STATE_VERSION, f"The sink's state in {session.place}")
    except Damaged as damage:
        raise Stop(
            f"{session.place}: the table {sink_tables.VERSION} is damaged: {damage}. "
            f"The sink creates it again after you run: {_drop_version(session)}"
        ) from None
    return str(row[1])


def ensure_state(session: Session) -> str:
    """Returns the database's identity."""
    while (identity := read_identity(session)) is None:
        session.execute(inbox.CREATE_TABLE)
        for name, columns in _TABLES.items():
            session.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns}) {TABLE_OPTIONS}")
        session.execute(
            f"INSERT IGNORE INTO {sink_tables.VERSION} VALUES (1, %s, %s)",
            [STATE_VERSION, secrets.token_hex(16)],
        )
    require_state_tables(session)
    return identity


def require_state_tables(session: Session) -> None:
    for name, loss in _LOSSES.items():
        if inspection.comment(session, name) is None:
            raise Stop(
                f"{session.place} has lost the table {name}. Restore it together with the data. "
                f"Without it, {loss}. To accept that, run: {_drop_version(session)}"
            )


def _drop_version(session: Session) -> str:
    """Without that table, the next sink creates whichever tables are missing, and keeps the others."""
    return f"DROP TABLE {_qualified(session, sink_tables.VERSION)};"


def _qualified(session: Session, table: str) -> str:
    return quote(session.value("SELECT DATABASE()"), table)


def ensure_optional_table(session: Session, name: str) -> None:
    if inspection.comment(session, name) is None:
        session.execute(f"CREATE TABLE IF NOT EXISTS {name} ({_OPTIONAL_TABLES[name]}) {TABLE_OPTIONS}")


def stored_templates(session: Session, group: str) -> list[str]:
    if inspection.comment(session, sink_tables.TEMPLATES) is None:
        return []
    rows = session.rows(f"SELECT template FROM {sink_tables.TEMPLATES} WHERE group_id = %s", [group])
    return [template for (template,) in rows]


def store_templates(session: Session, group: str, templates: Iterable[str]) -> None:
    """Records outlive their relay's settings, and dead letters are retried without Kafka."""
    for template in templates:
        ensure_optional_table(session, sink_tables.TEMPLATES)
        session.execute(f"INSERT IGNORE INTO {sink_tables.TEMPLATES} VALUES (%s, %s)", [group, template])


def stored_views(session: Session, group: str) -> dict[str, str]:
    """The digest of each view that the group has made."""
    if inspection.comment(session, sink_tables.VIEWS) is None:
        return {}
    return dict(
        session.rows(f"SELECT view_name, digest FROM {sink_tables.VIEWS} WHERE group_id = %s", [group])
    )


def read_mirrors(session: Session) -> list[Mirror]:
    """The tables that follow a source now."""
    found = stored_mirrors(session) if read_identity(session) else []
    return [mirror for mirror in found if mirror.phase != "ended" and mirror.published.schemas]


def stored_mirrors(session: Session, table: str | None = None) -> list[Mirror]:
    query = f"SELECT table_name, group_id, phase, published FROM {sink_tables.MIRRORS}"
    if table is None:
        rows = session.rows(f"{query} ORDER BY table_name")
    else:
        rows = session.rows(f"{query} WHERE table_name = %s", [table])
    return [_mirror(session, *row) for row in rows]


def _mirror(session: Session, table: str, group: str, phase: Phase, published: bytes) -> Mirror:
    try:
        require(phase in get_args(Phase), "its phase is unknown")
        return Mirror(table, group, phase, Published.decode(published))
    except Damaged as damage:
        raise Stop(
            f"{session.place}: the row of {table} in {sink_tables.MIRRORS} is damaged: {damage}. "
            f"To have that mirror built again, run: DELETE FROM {_qualified(session, sink_tables.MIRRORS)} "
            f"WHERE table_name = '{escape_string(table)}';"
        ) from None


def store_mirror(session: Session, mirror: Mirror) -> None:
    session.execute(
        f"REPLACE INTO {sink_tables.MIRRORS} VALUES (%s, %s, %s, %s, %s)",
        [mirror.table, mirror.group, mirror.generation.number, mirror.phase, mirror.published.encode()],
    )


def are_current(session: Session, mirrors: Iterable[Mirror]) -> bool:
    """Whether nobody has stored another generation of any of them."""
    expected = {mirror.table: mirror.generation.number for mirror in mirrors}
    query = f"SELECT table_name, generation FROM {sink_tables.MIRRORS} WHERE table_name IN %s"
    return not expected or dict(session.rows(query, [list(expected)])) == expected
