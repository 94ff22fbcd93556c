"""Flat records, whose value is the row itself, as Debezium's ExtractNewRecordState writes them."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from relay.core.errors import Stop
from relay.formats.connect_schema import INT64, STRING, ConnectSchema
from relay.formats.connect_tables import SOURCE, TRANSACTION

FlatDeletes = Literal["tombstone", "drop", "rewrite", "rewrite-with-tombstone", "delete-to-tombstone"]
DELETED = "__deleted"

# By the envelope's member that holds them, or "" for its own. A short name means the first that has it.
_ADDABLE: dict[str, dict[str, ConnectSchema]] = {
    "": {"op": STRING, **dict.fromkeys(("ts_ms", "ts_us", "ts_ns"), INT64)},
    "source": dict(SOURCE.fields),
    "transaction": dict(TRANSACTION.fields),
}


@dataclass(frozen=True, slots=True)
class AddedField:
    """A value of the envelope that a flat record keeps, as a field or as a header."""

    name: str
    block: str
    field: str

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"

    @property
    def path(self) -> str:
        return f"{self.block}.{self.field}".lstrip(".")

    @classmethod
    def parse(cls, text: str) -> Self:
        """From FIELD or FIELD:NAME."""
        path, _, name = (part.strip() for part in text.partition(":"))
        block, _, field = path.rpartition(".")
        for each, fields in _ADDABLE.items():
            if field in fields and block in ("", each):
                return cls(name or "__" + path.replace(".", "_"), each, field)
        known = (f"{each}.{field}".lstrip(".") for each, fields in _ADDABLE.items() for field in fields)
        raise ValueError(f"a record has no field {path!r}. Choose one of {', '.join(known)}.")

    @property
    def schema(self) -> ConnectSchema:
        return _ADDABLE[self.block][self.field].or_null()

    def value(self, envelope: dict[str, Any]) -> Any:
        holder = envelope[self.block] if self.block else envelope
        return holder and holder[self.field]

    def header(self, envelope: dict[str, Any]) -> tuple[str, bytes | None]:
        value = self.value(envelope)
        return self.name, None if value is None else str(value).encode()


@dataclass(frozen=True, slots=True)
class Flattening:
    deletes: FlatDeletes = "tombstone"
    fields: tuple[AddedField, ...] = ()
    headers: tuple[AddedField, ...] = ()

    @property
    def rewrites_deletes(self) -> bool:
        """Whether a delete is a record with the row's last values, which `DELETED` tells from the others."""
        return self.deletes in ("rewrite", "rewrite-with-tombstone")

    def schema(self, row: ConnectSchema, table: str) -> ConnectSchema:
        added = [(DELETED, STRING.or_null())] if self.rewrites_deletes else []
        added += [(each.name, each.schema) for each in self.fields]
        if taken := dict(row.fields).keys() & dict(added):
            raise Stop(
                f"{table} has a column named {min(taken)}, which a flat record needs for an added field. "
                "Exclude the column, or choose another name with --add-field FIELD:NAME."
            )
        return replace(row, fields=(*row.fields, *added), optional=False)

    def row(self, envelope: dict[str, Any]) -> dict[str, Any] | None:
        """The record's value, or None for a tombstone."""
        is_delete = envelope["op"] == "d"
        if is_delete and not self.rewrites_deletes:
            return None
        row: dict[str, Any] = envelope["before" if is_delete else "after"].copy()
        if self.rewrites_deletes:
            row[DELETED] = "true" if is_delete else "false"
        for each in self.fields:
            row[each.name] = each.value(envelope)
        return row
