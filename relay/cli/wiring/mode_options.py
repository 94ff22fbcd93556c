"""The options of `relay cdc` that choose Debezium's modes."""

from typing import Any, get_args

import click

from relay.cli.wiring.options import Command, Decorator, add_options, option
from relay.core.errors import BadInput
from relay.formats import modes
from relay.formats.modes import DEFAULT_MODES, FORMATS_WITH_SCHEMAS, ValueModes


def _mode(name: str, choices: Any, default: str | None, help: str) -> Decorator:
    kind = click.Choice(get_args(choices), case_sensitive=False)
    return option(f"--{name}-mode", type=kind, default=default, help=help)


_OPTIONS = (
    _mode("decimal", modes.DecimalMode, DEFAULT_MODES.decimal, "How Debezium's formats write a DECIMAL."),
    _mode("time", modes.TimeMode, DEFAULT_MODES.time, "How they write a DATE, a TIME and a DATETIME."),
    _mode("binary", modes.BinaryMode, DEFAULT_MODES.binary, "How they write binary columns and blobs."),
    _mode(
        "unsigned-bigint",
        modes.UnsignedBigintMode,
        DEFAULT_MODES.unsigned_bigint,
        "How they write a BIGINT UNSIGNED.",
    ),
    _mode(
        "boolean",
        modes.BooleanMode,
        None,
        "Which columns they write as true and false: none, those that DDL in the stream declares BOOLEAN, "
        "or every TINYINT(1).  [default: ddl in a format with schemas, otherwise never]",
    ),
)


def mode_options(command: Command) -> Command:
    return add_options(command, _OPTIONS)


def modes_from(options: dict[str, Any]) -> ValueModes:
    format = options["record_format"]
    chosen = ValueModes(
        options["decimal_mode"],
        options["time_mode"],
        options["binary_mode"],
        options["unsigned_bigint_mode"],
        options["boolean_mode"] or ("ddl" if format in FORMATS_WITH_SCHEMAS else "never"),
    )
    if format == "json" and (given := chosen.shared()):
        raise BadInput(f"--{min(given)} is for Debezium's formats. Add --format debezium, or leave it out.")
    return chosen
