"""Kafka Connect's model of a schema, which JSON with schemas and Avro both write."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

ConnectType = Literal[
    "int8",
    "int16",
    "int32",
    "int64",
    "float",
    "double",
    "boolean",
    "string",
    "bytes",
    "array",
    "map",
    "struct",
]


@dataclass(frozen=True, slots=True)
class ConnectSchema:
    type: ConnectType
    """As Connect's JSON converter names it."""
    optional: bool = False
    name: str | None = None
    """That of a struct, or of a logical type such as io.debezium.time.Date."""
    version: int | None = None
    doc: str | None = None
    parameters: tuple[tuple[str, str], ...] = ()
    default: Any = None
    """As a record's JSON would hold it, so base64 for `bytes`. None where there is no default."""
    fields: tuple[tuple[str, "ConnectSchema"], ...] = ()
    """A struct's, each with its name."""
    items: "ConnectSchema | None" = None
    """An array's items, or a map's values. A map's keys are strings."""

    def or_null(self) -> Self:
        return replace(self, optional=True)

    def to_json(self) -> dict[str, Any]:
        """As Connect's JSON converter writes it, in the same order."""
        members: dict[str, Any] = {"type": self.type}
        if self.type == "struct":
            members["fields"] = [schema.to_json() | {"field": name} for name, schema in self.fields]
        elif self.items and self.type == "map":
            members |= {"keys": ConnectSchema("string").to_json(), "values": self.items.to_json()}
        elif self.items:
            members["items"] = self.items.to_json()
        members |= {"optional": self.optional, "name": self.name, "version": self.version, "doc": self.doc}
        members |= {"parameters": dict(self.parameters) or None, "default": self.default}
        return {name: value for name, value in members.items() if value is not None}


def struct(name: str, version: int | None = None, /, **fields: ConnectSchema) -> ConnectSchema:
    return ConnectSchema("struct", name=name, version=version, fields=tuple(fields.items()))


STRING, BYTES = ConnectSchema("string"), ConnectSchema("bytes")
INT32, INT64, DOUBLE = ConnectSchema("int32"), ConnectSchema("int64"), ConnectSchema("double")
