"""The options of `relay cdc --format avro`."""

from collections.abc import Mapping
from typing import Any, get_args

import click

from relay.cdc.avro_settings import AvroSettings
from relay.cli.wiring.options import Command, option
from relay.cli.wiring.registry_options import registry_access, registry_options
from relay.core.errors import BadInput
from relay.formats.avro.names import NameMode, NameModes


def avro_options(command: Command) -> Command:
    """`avro_settings` makes one object of them."""
    for flag, what in (("--field-name-mode", "column"), ("--schema-name-mode", "schema")):
        text = f"How a {what}'s name is made fit for Avro."
        command = option(flag, type=click.Choice(get_args(NameMode)), default="avro", help=text)(command)
    return registry_options(command)


def avro_settings(options: Mapping[str, Any]) -> AvroSettings | None:
    names = NameModes(options["schema_name_mode"], options["field_name_mode"])
    registry = registry_access(options)
    if options["record_format"] != "avro":
        if registry or names != NameModes():
            raise BadInput("--schema-registry and the name modes are only for Avro. Add --format avro.")
        return None
    if registry is None:
        raise BadInput("--format avro needs a registry for its schemas. Add --schema-registry URL.")
    return AvroSettings(registry, names)
