"""What the options for Avro ask for."""

from dataclasses import dataclass, field
from typing import Any

from relay.formats.avro.names import NameModes
from relay.kafka.registry import RegistryAccess
from relay.model.schema import TableName


@dataclass(frozen=True)
class AvroSettings:
    registry: RegistryAccess
    names: NameModes = field(default_factory=NameModes)

    def shared(self) -> dict[str, Any]:
        """Without the registry's URL, since two relays may reach one registry in different ways."""
        modes = {"schema-name-mode": self.names.schemas, "field-name-mode": self.names.fields}
        return {option: mode for option, mode in modes.items() if mode != "avro"}

    def of_table(self, name: TableName) -> dict[str, Any]:
        return self.shared()
