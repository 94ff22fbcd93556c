"""Bundles of options that one command may take twice, as for two clusters."""

import functools
from collections.abc import Callable
from typing import Any

from relay.cli.options import Command, Decorator, option


def prefixed_bundle(
    parameter: str, build: Callable[..., object], **options: tuple[str, dict[str, Any]]
) -> Decorator:
    """Like `bundle`. Each keyword is an argument of `build`, with its option's flags and settings."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_bundle(*arguments: Any, **values: Any) -> Any:
            built = build(**{name: values.pop(f"{parameter}_{name}") for name in options})
            return command(*arguments, **values, **{parameter: built})

        decorated: Command = with_bundle
        for name, (flags, settings) in reversed(options.items()):
            decorated = option(*flags.split(), f"{parameter}_{name}", **settings)(decorated)
        return decorated

    return decorate
