"""Debezium's ways to make a name fit for Avro, which allows only Latin letters, digits and the underscore."""

import re
from dataclasses import dataclass
from typing import Literal

NameMode = Literal["avro", "avro_unicode", "none"]

_UNFIT_IN_SCHEMA = {"avro": r"^[^A-Za-z_]|[^A-Za-z0-9_.]", "avro_unicode": r"^[^A-Za-z]|[^A-Za-z0-9.]"}
_UNFIT_IN_FIELD = {"avro": r"^[^A-Za-z_]|[^A-Za-z0-9_]", "avro_unicode": r"^[^A-Za-z]|[^A-Za-z0-9]"}


@dataclass(frozen=True, slots=True)
class NameModes:
    schemas: NameMode = "avro"
    fields: NameMode = "avro"

    def schema(self, name: str) -> str:
        return _adjusted(name, self.schemas, _UNFIT_IN_SCHEMA)

    def field(self, name: str) -> str:
        return _adjusted(name, self.fields, _UNFIT_IN_FIELD)


def _adjusted(name: str, mode: NameMode, unfit: dict[str, str]) -> str:
    def replacement(found: re.Match[str]) -> str:
        if mode == "avro_unicode":
            return f"_u{ord(found[0]):04x}"
        return f"_{found[0]}" if found[0] in "0123456789" else "_"

    return name if mode == "none" else re.sub(unfit[mode], replacement, name)
