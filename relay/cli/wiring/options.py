"""How options are declared, and the kinds of value that several commands take."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from relay.core import advice

if TYPE_CHECKING:
    from relay.cli.wiring.config_file import ConfigFile

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

# The command line, the variable and the file add up. Otherwise one more exclusion would lift all the others.
_CUMULATIVE = re.compile(r"--(exclude-.*|(mask|truncate|hash)-column|filter|transform)")


class _Option(click.Option):
    """Refuses a second value, where click would take the last. Notes its value for printed commands."""

    reads_config_file = True

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        if not self.is_flag:
            parser.add_option(obj=self, opts=self.opts, dest=self.name, action="append")
            return
        for names, value in ((self.opts, True), (self.secondary_opts, False)):
            parser.add_option(obj=self, opts=names, dest=self.name, action="append_const", const=value)

    def value_from_envvar(self, ctx: click.Context) -> Any:
        # A blank list is as unset as an empty one. Otherwise it would lift the file's --only-column.
        value = super().value_from_envvar(ctx)
        return None if value == [] else value

    def consume_value(self, ctx: click.Context, opts: Mapping[str, Any]) -> tuple[Any, ParameterSource]:
        file = _config_file(ctx, opts)
        if not self.multiple and isinstance(values := opts.get(str(self.name)), list):
            if len(set(values)) > 1:
                names = " or ".join([*self.opts, *self.secondary_opts])
                raise click.UsageError(
                    f"{names} is given more than once, but takes one value. Keep one.", ctx
                )
            opts = {str(self.name): values[0]}
        value, source = super().consume_value(ctx, opts)
        in_file = [each.value(self, ctx) for each in file.entries(self)] if file else []
        is_given = source in (ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT)
        if self.multiple and _CUMULATIVE.fullmatch(self.opts[-1]) and (is_given or in_file):
            layers = [*in_file, self.value_from_envvar(ctx) or (), value if is_given else ()]
            value = list(dict.fromkeys(each for layer in layers for each in layer))
        elif in_file and not is_given and not self._has_secret_in_variable():
            value = in_file[-1]
        elif not is_given:
            return value, source
        source = source if is_given else ParameterSource.DEFAULT_MAP
        self._note(ctx, value, source)
        return value, source

    def _has_secret_in_variable(self) -> bool:
        """A secret's variable beats the file's key that says where to read the secret."""
        variable = "RELAY_UI_TOKEN_FILE" if self.envvar == "RELAY_TOKEN_FILE" else str(self.envvar)
        return variable.endswith("_FILE") and bool(os.environ.get(variable.removesuffix("_FILE")))

    def _note(self, ctx: click.Context, value: Any, source: ParameterSource) -> None:
        flag = max(self.opts, key=len)
        if self.is_flag:
            value = self.type_cast_value(ctx, value)
            if not value and self.secondary_opts:
                flag, value = self.secondary_opts[0], True
        advice.note_option(
            ctx.command_path.partition(" ")[2],
            flag,
            value,
            from_variable=source is ParameterSource.ENVIRONMENT,
            from_file=source is ParameterSource.DEFAULT_MAP,
        )


class SettingOrFileOption(_Option):
    """The --config of `relay topics`, which takes a topic's NAME=VALUE as well as the file."""

    def consume_value(self, ctx: click.Context, opts: Mapping[str, Any]) -> tuple[Any, ParameterSource]:
        _config_file(ctx, opts)
        settings = [each for each in _given(opts) if not _is_file(each)]
        return super().consume_value(ctx, {"config": settings} if settings else {})


def _is_file(text: str) -> bool:
    return "=" not in text and (text.endswith(".toml") or os.path.exists(text))


def _given(opts: Mapping[str, Any]) -> list[str]:
    return values if isinstance(values := opts.get("config"), list) else []


def _config_file(ctx: click.Context, opts: Mapping[str, Any]) -> "ConfigFile | None":
    """The running command's file. The first option to be read loads it."""
    if (key := f"config file of {ctx.command_path}") not in ctx.meta:
        takes_settings = any(isinstance(each, SettingOrFileOption) for each in ctx.command.params)
        paths = [each for each in _given(opts) if not takes_settings or _is_file(each)]
        ctx.meta[key] = file = read_config_file(ctx, paths)
        advice.note_config_file(file.path if file else None)
    found: ConfigFile | None = ctx.meta[key]
    return found


def read_config_file(ctx: click.Context, paths: list[str]) -> "ConfigFile | None":
    """`paths` are the values of --config."""
    if len(set(paths)) > 1:
        raise click.UsageError("--config is given more than one file. Keep one.", ctx)
    if paths == [""]:
        raise click.UsageError("--config is empty. Give a file's name, or leave the option out.", ctx)
    if not (path := paths[0] if paths else os.environ.get("RELAY_CONFIG")):
        return None
    from relay.cli.wiring.config_file import ConfigFile  # Most runs have no file, and start sooner without.

    return ConfigFile(path, ctx)


class _FileOption(_Option):
    reads_config_file = False

    def consume_value(self, ctx: click.Context, opts: Mapping[str, Any]) -> tuple[Any, ParameterSource]:
        _config_file(ctx, opts)
        return None, ParameterSource.DEFAULT


def add_config_option(command: click.Command) -> None:
    """Gives the command, or each of its subcommands, --config."""
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            add_config_option(subcommand)
    elif not any(each.name == "config" for each in command.params):
        text = "Read options from this TOML file."
        command.params.append(
            _FileOption(["--config"], envvar="RELAY_CONFIG", metavar="FILE", expose_value=False, help=text)
        )


def option(*names: str, **settings: Any) -> Decorator:
    """A click option that also comes from its RELAY_* variable."""
    flag = next(name for name in names if name.startswith("--")).partition("/")[0]
    settings.setdefault("envvar", "RELAY_" + flag.removeprefix("--").replace("-", "_").upper())
    settings.setdefault("cls", _Option)
    return click.option(*names, **settings)


def add_options(command: Command, options: Sequence[Decorator]) -> Command:
    """The help lists them in this order."""
    for add in reversed(options):
        command = add(command)
    return command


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

        return add_options(with_bundle, options)

    return decorate


def file_name(text: str) -> str:
    # An unset shell variable must not pass for "no CA".
    if not text.strip():
        raise ValueError("it is empty. Give a file's name, or leave the option out.")
    return text


json_option = option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
yes_option = option("--yes", is_flag=True, help="Do not ask first.")
drain_option = option("--drain", is_flag=True, help="Handle all that exists now, then exit.")
