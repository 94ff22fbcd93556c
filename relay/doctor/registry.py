"""What `relay cdc --format avro` needs of its schema registry."""

from collections.abc import Iterator

from relay.core.checks import Check, fault, ok
from relay.kafka.registry import RegistryAccess, SchemaRegistry


def check_registry(access: RegistryAccess) -> Iterator[Check]:
    registry = SchemaRegistry(access)
    level = registry.compatibility()
    yield ok("registry", f"{registry} answers{f', and its compatibility level is {level}' if level else ''}.")
    if (mode := registry.mode()) not in (None, "READWRITE"):
        fix = "Set its mode to READWRITE, or register each schema in advance."
        yield fault(
            "registry", f"{registry} is in the mode {mode}, and takes no new schema.", fix, fatal=False
        )
