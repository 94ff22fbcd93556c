"""What the options for the shape of records ask for."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from relay.cdc.selection import Selection
from relay.core.errors import BadInput
from relay.core.kafka_names import is_legal_topic
from relay.formats.flat import DELETED, Flattening
from relay.formats.shape import Shape
from relay.model.names import fold_name
from relay.model.schema import TableName

DEFAULT_TRANSACTION_TOPIC = "transaction"


class KeyColumns(NamedTuple):
    tables: str
    columns: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.tables}:{','.join(self.columns)}"

    @classmethod
    def parse(cls, text: str) -> Self:
        tables, _, listed = text.rpartition(":")
        columns = tuple(each.strip() for each in listed.split(","))
        if not (tables.strip() and all(columns)) or len(set(map(fold_name, columns))) < len(columns):
            raise ValueError(
                "write it as TABLE:COLUMN,COLUMN, such as orders:region,code, with no column twice."
            )
        return cls(tables.strip(), columns)


@dataclass(frozen=True)
class ShapeSettings:
    flattening: Flattening | None = None
    tombstones: bool = True
    # The first that matches a table applies.
    key_columns: tuple[KeyColumns, ...] = ()
    # What follows the prefix in its name. None without transaction metadata.
    transaction_topic: str | None = None

    def __post_init__(self) -> None:
        if self.transaction_topic is not None and not is_legal_topic(self.transaction_topic):
            raise BadInput("Give --transaction-topic only letters, digits, dots, dashes and underscores.")
        if flat := self.flattening:
            names = [DELETED] * flat.rewrites_deletes + [each.name for each in flat.fields]
            if twice := [name for name in names if names.count(name) > 1]:
                raise BadInput(f"Two fields would be named {twice[0]}. Rename one: --add-field FIELD:NAME.")
            needs_block = any(each.block == "transaction" for each in (*flat.fields, *flat.headers))
            if needs_block and not self.transaction_topic:
                raise BadInput("A field of the transaction can be added only with --transaction-metadata.")

    def shared(self) -> dict[str, Any]:
        flat, topic = self.flattening or Flattening(), self.transaction_topic
        given = {
            "flatten": self.flattening is not None,
            "flat-deletes": flat.deletes != Flattening().deletes and flat.deletes,
            "add-field": list(map(str, flat.fields)),
            "add-header": list(map(str, flat.headers)),
            "no-tombstones": not self.tombstones,
            "key-columns": list(map(str, self.key_columns)),
            "transaction-metadata": topic is not None,
            "transaction-topic": topic != DEFAULT_TRANSACTION_TOPIC and topic,
        }
        return {option: value for option, value in given.items() if value}


DEFAULT_SHAPES = ShapeSettings()


@dataclass(frozen=True)
class TableShapes:
    """The shape that the options and the routing of topics give each table. It is a `RecordSettings`."""

    settings: ShapeSettings
    selection: Selection

    def shape(self, name: TableName) -> Shape:
        settings, selection = self.settings, self.selection
        keys = (each.columns for each in settings.key_columns if selection.names(each.tables, name))
        key_field = selection.routing.added_to_key(selection.own_topic(name))
        return Shape(settings.flattening, settings.tombstones, next(keys, ()), key_field)

    @property
    def reads_records(self) -> bool:
        """Whether `Reshaping` may have to look into the records, which must then reach it as JSON."""
        settings = self.settings
        is_reshaped = settings.flattening or settings.key_columns or settings.transaction_topic
        return bool(is_reshaped) or self.selection.routing.renames

    @property
    def transaction_topic(self) -> str | None:
        name = self.settings.transaction_topic
        return name and self.selection.routing.destination(f"{self.selection.prefix}.{name}")

    def format_suffix(self, name: TableName) -> str:
        """It follows the format's name in headers and generations, so that no reader takes it for that."""
        shape = self.shape(name)
        return "+flat" if shape.flattening else "+rekeyed" if shape.key_columns or shape.key_field else ""

    def shared(self) -> dict[str, Any]:
        return self.settings.shared() | self.selection.routing.shared()

    def of_table(self, name: TableName) -> dict[str, Any]:
        # Another topic is another generation anyway.
        shape = self.shape(name)
        own = {
            "key-columns": shape.key_columns,
            "merge-key-field": shape.key_field,
            "transaction-topic": None,
        }
        return {option: value for option, value in (self.settings.shared() | own).items() if value}
