"""What the options of `relay cdc` ask for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from relay.binlog.position import StartAt
from relay.cdc.avro_settings import AvroSettings
from relay.cdc.privacy import NO_PRIVACY, Privacy
from relay.cdc.selection import Selection
from relay.cdc.shapes import DEFAULT_SHAPES, ShapeSettings, TableShapes
from relay.core.errors import BadInput
from relay.formats.envelope import Format, RecordOptions
from relay.formats.modes import DEFAULT_MODES, Declared, ValueModes
from relay.model.schema import TableName, TableSchema
from relay.poller.routing import DEFAULT_TEMPLATE, Router

KIND = "cdc"
DEFAULT_CHUNK_ROWS = 10_000


class RecordSettings(Protocol):
    """A group of options that change what records hold.

    Both methods give JSON values by option name, without the dashes. They leave out an option that has its
    default, so that the relay agrees with a release that lacks it. The values are stored in Kafka, so a
    secret may appear only as a digest.
    """

    def shared(self) -> dict[str, Any]:
        """What all live relays of one name must agree on."""

    def of_table(self, name: TableName) -> dict[str, Any]:
        """The part that bears on this table's records. When it changes, the table gets a new generation."""


@dataclass(frozen=True)
class CaptureSettings:
    selection: Selection
    format: Format = "json"
    snapshots: bool = True
    cascades: Literal["records", "snapshot", "ignore"] = "records"
    truncate_records: bool = False
    allows_filters: bool = False
    chunk_rows: int = DEFAULT_CHUNK_ROWS
    # Rows a second, for all snapshots together.
    snapshot_rate: int | None = None
    start_at: StartAt | None = None
    outbox_topic_template: str = DEFAULT_TEMPLATE
    # It takes exactly-once delivery, without which a batch is not committed as a whole.
    numbers_batches: bool = True
    privacy: Privacy = NO_PRIVACY
    avro: AvroSettings | None = None
    modes: ValueModes = DEFAULT_MODES
    # A leader puts its `Declarations` here.
    declared: Callable[[TableName], Declared] = lambda _: Declared()
    shapes: ShapeSettings = DEFAULT_SHAPES

    def __post_init__(self) -> None:
        if self.start_at and self.snapshots:
            raise BadInput("--start-at takes over from another reader of the binlog. Add --snapshot never.")
        self.router()  # It refuses a bad template.

    @property
    def follows_cascades(self) -> bool:
        return self.cascades != "ignore"

    def router(self) -> Router:
        return Router(self.outbox_topic_template)

    @property
    def _record_settings(self) -> tuple[RecordSettings, ...]:
        return (self.table_shapes, self.privacy, self.modes, *([self.avro] if self.avro else []))

    @property
    def table_shapes(self) -> TableShapes:
        return TableShapes(self.shapes, self.selection)

    @property
    def reshapes(self) -> bool:
        """Whether `Reshaping` has anything to do."""
        return self.format not in ("json", "debezium") or bool(self.table_shapes.shared())

    def format_of(self, name: TableName) -> str:
        """As the table's generation and the headers of its records name it."""
        return self.format + self.table_shapes.format_suffix(name)

    def of_table(self, name: TableName) -> dict[str, Any]:
        """The options that a generation of this table is bound to, besides its format."""
        return {key: value for each in self._record_settings for key, value in each.of_table(name).items()}

    def shared(self) -> dict[str, object]:
        """What all live relays of one name must agree on, by option name."""
        selection = self.selection
        return {
            "table": sorted(selection.tables),
            "exclude-table": sorted(selection.excluded_tables),
            "exclude-column": sorted(selection.excluded_columns),
            # Left out when empty, so that it agrees with a relay of a release without the option.
            **({"include-column": sorted(included)} if (included := selection.included_columns) else {}),
            "outbox-table": sorted(selection.outbox_tables),
            "outbox-topic-template": self.outbox_topic_template,
            "topic-prefix": selection.prefix,
            "format": self.format,
            "snapshot": "initial" if self.snapshots else "never",
            # Either way of following them leaves the topics right, so the two may take turns.
            "cascades": "snapshot" if self.follows_cascades else "ignore",
            "truncate-records": self.truncate_records,
            **{key: value for each in self._record_settings for key, value in each.shared().items()},
        }

    def _format_before_reshaping(self, schema: TableSchema) -> Format:
        # The snapshot of a table without a key reads its records too.
        if self.format == "avro" and schema.key and not self.table_shapes.reads_records:
            return "avro"
        return "json" if self.format == "json" else "debezium"

    def record_options(self, schema: TableSchema, excluded: frozenset[str]) -> RecordOptions:
        """`schema` is the source's."""
        transforms = self.privacy.transforms(schema, excluded)
        declared = self.declared(self.selection.fold((schema.database, schema.table)))
        modes = replace(self.modes, boolean_columns=declared.booleans)
        return RecordOptions(
            self._format_before_reshaping(schema),
            self.selection.prefix,
            excluded,
            transforms,
            modes,
            declared.defaults,
        )
