"""Options that the commands on topics and records share."""

import os
from collections.abc import Callable
from typing import Any

from relay.cli.wiring.options import Decorator, option
from relay.kafka.offsets import LARGEST_OFFSET, LARGEST_PARTITION, whole_number


def own_options(command: str) -> Callable[..., Decorator]:
    """Options whose variables carry the command's name, as in RELAY_CONSUME_GROUP.

    A RELAY_GROUP or RELAY_NAME in the environment is meant for a sink or a relay,
    and a one-off command that took it would disturb them.
    """

    def own(flag: str, *names: str, **settings: Any) -> Decorator:
        variable = f"RELAY_{command}_{flag.removeprefix('--')}".replace("-", "_").upper()
        return option(flag, *names, envvar=variable, **settings)

    return own


def offset(text: str) -> int:
    return whole_number(text, 0, LARGEST_OFFSET)


def partition(text: str) -> int:
    return whole_number(text, 0, LARGEST_PARTITION)


def count(text: str) -> int:
    return whole_number(text, 1, LARGEST_OFFSET)


def rate(text: str) -> float:
    """The seconds between two records, from records a second."""
    try:
        if 0.0001 <= float(text) <= 1e9:
            return 1 / float(text)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a rate. Give records a second, as in 500 or 0.5.")


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals or not name.isprintable():
        raise ValueError(f"{text!r} cannot be read. Write it as name=value.")
    return name, value


def separator(text: str) -> bytes:
    if not text or "\n" in text:
        raise ValueError(r"It cannot be empty or hold a line end. Give some text, or \t for a tab.")
    return os.fsencode(text.replace(r"\t", "\t"))
