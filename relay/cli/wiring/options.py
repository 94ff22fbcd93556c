"""How options are declared, and the kinds of value that several commands take."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import click
from click.core import ParameterSource

from relay.core import advice

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

# The command line adds to these variables. If it replaced them, one more exclusion would lift all the others.
_CUMULATIVE = ("RELAY_EXCLUDE_COLUMN", "RELAY_EXCLUDE_TABLE")


class _Option(click.Option):
    """Refuses a second value, where click would take the last. Notes its value for printed commands."""

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        if not self.is_flag:
            parser.add_option(obj=self, opts=self.opts, dest=self.name, action="append")
            return
        for names, value in ((self.opts, True), (self.secondary_opts, False)):
            parser.add_option(obj=self, opts=names, dest=self.name, action="append_const", const=value)

    def consume_value(self, ctx: click.Context, opts: Mapping[str, Any]) -> tuple[Any, ParameterSource]:
        if not self.multiple and isinstance(values := opts.get(str(self.name)), list):
            if len(set(values)) > 1:
                names = " or ".join([*self.opts, *self.secondary_opts])
                raise click.UsageError(
                    f"{names} is given more than once, but takes one value. Keep one.", ctx
                )
            opts = {str(self.name): values[0]}
        value, source = super().consume_value(ctx, opts)
        if source is ParameterSource.COMMANDLINE and self.envvar in _CUMULATIVE:
            value = list(dict.fromkeys([*(self.value_from_envvar(ctx) or ()), *value]))
        if source in (ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT):
            flag, written = max(self.opts, key=len), value
            if self.is_flag:
                written = self.type_cast_value(ctx, value)
                if not written and self.secondary_opts:
                    flag, written = self.secondary_opts[0], True
            subcommand = ctx.command_path.partition(" ")[2]
            advice.note_option(subcommand, flag, written, from_variable=source is ParameterSource.ENVIRONMENT)
        return value, source


def option(*names: str, **settings: Any) -> Decorator:
    """A click option that also comes from its RELAY_* variable."""
    flag = next(name for name in names if name.startswith("--")).partition("/")[0]
    settings.setdefault("envvar", "RELAY_" + flag.removeprefix("--").replace("-", "_").upper())
    return click.option(*names, cls=_Option, **settings)


def bundle(parameter: str, build: Callable[..., object], *options: Decorator, prefix: str = "") -> Decorator:
    """Adds the options, and passes the command one object that `build` makes from their values.

    Each option is named as a parameter of `build`, after the prefix: so a command can take a bundle twice.
    """
    names = list(inspect.signature(build).parameters)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_bundle(*arguments: Any, **values: Any) -> Any:
            built = build(**{name: values.pop(prefix + name) for name in names})
            return command(*arguments, **values, **{parameter: built})

        decorated: Command = with_bundle
        for add in reversed(options):
            decorated = add(decorated)
        return decorated

    return decorate


def file_name(text: str) -> str:
    # An unset shell variable must not pass for "no CA".
    if not text.strip():
        raise ValueError("it is empty. Give a file's name, or leave the option out.")
    return text


json_option = option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
yes_option = option("--yes", is_flag=True, help="Do not ask first.")
drain_option = option("--drain", is_flag=True, help="Handle all that exists now, then exit.")
