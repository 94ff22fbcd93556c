"""The Avro schema that Confluent's AvroConverter makes of a Connect schema."""

import re
from binascii import a2b_base64
from typing import Any

from relay.core import advice
from relay.core.errors import Stop
from relay.formats.avro.names import NameModes
from relay.formats.connect_schema import ConnectSchema
from relay.formats.values import as_float32

_TYPES = {"int8": "int", "int16": "int", "int32": "int", "int64": "long"}
_LOGICAL_TYPES = {
    "org.apache.kafka.connect.data.Decimal": "decimal",
    "org.apache.kafka.connect.data.Date": "date",
    "org.apache.kafka.connect.data.Time": "time-millis",
    "org.apache.kafka.connect.data.Timestamp": "timestamp-millis",
}
_DEFAULT_PRECISION = 64
_FIELD_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def avro_schema(schema: ConnectSchema, names: NameModes) -> Any:
    """As JSON values. Raises `Stop` if the fields' names cannot be made valid and distinct."""
    return _Translation(names).of(schema, namespace="")


def null_comes_first(schema: ConnectSchema) -> bool:
    """An Avro field's default must be of the first type in its union."""
    return schema.default is None


class _Translation:
    def __init__(self, names: NameModes) -> None:
        self._names = names
        # Avro defines a record once, and refers to it by name afterwards.
        self._defined: set[str] = set()

    def of(self, schema: ConnectSchema, namespace: str) -> Any:
        plain = self._record(schema, namespace) if schema.type == "struct" else self._other(schema, namespace)
        if not schema.optional:
            return plain
        return ["null", plain] if null_comes_first(schema) else [plain, "null"]

    def _record(self, schema: ConnectSchema, outer: str) -> Any:
        full_name = self._names.schema(schema.name or "io.confluent.connect.avro.ConnectDefault")
        namespace, _, name = full_name.rpartition(".")
        if full_name in self._defined:
            return name if namespace == outer else full_name
        self._defined.add(full_name)
        fields = []
        for field_name, (_, field) in zip(self._field_names(schema), schema.fields, strict=True):
            default = {"default": _default(field)} if field.optional or field.default is not None else {}
            if field.type == "float" and field.default is not None:
                # Java widens it here. A registry gives the same id only to the very same schema.
                default = {"default": as_float32(field.default)}
            fields.append({"name": field_name, "type": self.of(field, namespace), **default})
        place = {"name": name} if namespace == outer else {"name": name, "namespace": namespace}
        return {"type": "record", **place, "fields": fields, **_properties(schema, schema.name and full_name)}

    def _field_names(self, schema: ConnectSchema) -> list[str]:
        # Debezium adjusts only the columns' names. The fields that it adds start with two underscores.
        has_columns = (schema.name or "").endswith((".Key", ".Value"))
        originals: dict[str, str] = {}
        for original, _ in schema.fields:
            is_added = original.startswith("__") and _FIELD_NAME.fullmatch(original)
            name = self._names.field(original) if has_columns and not is_added else original
            if not _FIELD_NAME.fullmatch(name):
                fix = advice.again(field_name_mode="avro") if has_columns else "it with another name"
                raise Stop(f"Avro does not allow the name of the field {name} in {schema.name}. Run {fix}.")
            if originals.setdefault(name, original) != original:
                raise Stop(
                    f"The columns {originals[name]} and {original} of {schema.name} would both be {name} "
                    f"in Avro. Exclude one, or run {advice.again(field_name_mode='avro_unicode')}."
                )
        return list(originals)

    def _other(self, schema: ConnectSchema, namespace: str) -> Any:
        members: dict[str, Any] = {"type": _TYPES.get(schema.type, schema.type)}
        logical_type = _LOGICAL_TYPES.get(schema.name or "")
        if logical_type == "decimal":
            parameters = dict(schema.parameters)
            members["scale"] = int(parameters["scale"])
            members["precision"] = int(parameters.get("connect.decimal.precision", _DEFAULT_PRECISION))
        if schema.items:
            members["items" if schema.type == "array" else "values"] = self.of(schema.items, namespace)
        members |= _properties(schema, schema.name)
        if logical_type:
            members["logicalType"] = logical_type
        return members if len(members) > 1 else members["type"]


def _properties(schema: ConnectSchema, name: str | None) -> dict[str, Any]:
    """What lets a Connect sink turn the Avro schema back into this one."""
    properties = {
        "connect.doc": schema.doc,
        "connect.version": schema.version,
        "connect.parameters": dict(schema.parameters) or None,
        "connect.default": _default(schema),
        "connect.name": name,
        "connect.type": schema.type if schema.type in ("int8", "int16") else None,
    }
    return {key: value for key, value in properties.items() if value is not None}


def _default(schema: ConnectSchema) -> Any:
    if schema.type == "bytes" and schema.default is not None:
        return a2b_base64(schema.default).decode("latin-1")
    return schema.default
