"""Refuses a RELAY_* variable that no command reads. Ignored, a misspelt exclusion would publish a secret."""

import difflib
import os
import re
from collections.abc import Iterator

import click

from relay.core.errors import BadInput

_PREFIX = "RELAY_"
# Kubernetes gives every pod these for each Service, such as one named relay or relay-ui.
_KUBERNETES = re.compile(
    r".*_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)?)"
)
# Often exported for a whole shell. Naming them here spares a short command the import of all the others.
_USUAL = {"RELAY_DB", "RELAY_SINK_DB", "RELAY_BROKERS"}
_WITHOUT_OPTION = {"RELAY_UI_TOKEN"}


def check_variables(context: click.Context, running: click.Command) -> None:
    given = {name for name, value in os.environ.items() if value and name.upper().startswith(_PREFIX)}
    unread = {name for name in given - _USUAL - _WITHOUT_OPTION if not _KUBERNETES.fullmatch(name)}
    if not (unread := unread - set(_variables(context, running))):
        return
    known = {*_variables(context, context.command), *_WITHOUT_OPTION}
    for name in sorted(unread - known):
        # A script's own variables are often in lower case.
        if name.startswith(_PREFIX) or name.upper() in known:
            endings = [each.removeprefix(_PREFIX) for each in known]
            [nearest] = difflib.get_close_matches(name.upper().removeprefix(_PREFIX), endings, 1, 0)
            raise BadInput(
                f"The variable {name} is set, but no relay command reads it. "
                f"The nearest name is {_PREFIX}{nearest}. Rename the variable, or unset it."
            )


def _variables(context: click.Context, command: click.Command) -> Iterator[str]:
    for parameter in command.params:
        if isinstance(name := parameter.envvar, str):
            yield name
            # Secrets have a variable, but no option.
            if name.endswith(("_PASSWORD_FILE", "_SALT_FILE")):
                yield name.removesuffix("_FILE")
            elif name.endswith("_KEY"):
                yield f"{name}_PASSWORD"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            if subcommand := command.get_command(context, name):
                yield from _variables(context, subcommand)
