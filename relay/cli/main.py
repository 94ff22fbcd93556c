"""The `relay` command. It loads a subcommand only to run it, so that it starts quickly."""

import importlib
import logging
import sys

import click

from relay.cli.wiring.streams import guard_streams
from relay.cli.wiring.variables import check_variables
from relay.core.errors import BadInput, RelayError
from relay.core.redact import printable, redact

# Each is `command` in the module of its name.
_COMMANDS = {
    "Outbox": {
        "migrate": "Create or upgrade the outbox tables.",
        "outbox": "Publish outbox events to Kafka, and prune old ones.",
        "set-aside": "Move an event that Kafka rejects out of the outbox.",
        "resume": "Go on after a restore, or after the position was lost.",
        "republish": "Publish retained events again.",
    },
    "Change capture": {
        "cdc": "Stream tables from the binlog to Kafka.",
        "resnapshot": "Snapshot tables again.",
        "position": "Show or set the binlog position.",
        "skip": "Pass a change that stopped the relay.",
        "ddl-cost": "Say what a migration would cost.",
        "import-debezium": "Turn a Debezium connector into a relay.toml.",
    },
    "Sink": {
        "sink": "Apply topics to a MySQL database.",
        "dead-letters": "List, show, retry or discard bad records.",
        "verify": "Compare a mirror with its source.",
        "wait": "Wait until a mirror has caught up with its source.",
    },
    "Operations": {
        "doctor": "Check settings, grants and ACLs, and print the fixes.",
        "status": "Show every relay and sink.",
        "ui": "Serve a live, read-only page.",
    },
    "Kafka": {
        "replay": "Copy records from one topic to another.",
        "topics": "Create, list, describe, alter and delete topics.",
        "groups": "List consumer groups, show their lag, reset offsets.",
        "produce": "Write lines from standard input to a topic.",
        "consume": "Print a topic's records.",
    },
}
_INTERRUPTED_EXIT_CODE = 130


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in _COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"relay.cli.{cmd_name.replace('-', '_')}").command
        from relay.cli.wiring.options import add_config_option  # `relay --help` does without.

        add_config_option(command)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not set(rest) & set(ctx.help_option_names):
            check_variables(ctx, command)
        return name, command, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl(list(section.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="outbox-relay")
def relay() -> None:
    """Get MySQL changes into Kafka and back out.

    Every option can also come from a variable: --log-format from RELAY_LOG_FORMAT, and so on.
    Every command also reads its options from a file: --config relay.toml.
    """


def _fail(message: str, exit_code: int) -> None:
    line = " ".join(redact(message).splitlines())
    if logging.getLogger().handlers:
        logging.getLogger("relay").error("%s", line)
    else:
        click.echo(f"Error: {printable(line)}", err=True)
    sys.exit(exit_code)


def main() -> None:
    guard_streams()
    try:
        sys.exit(relay.main(prog_name="relay", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(BadInput.exit_code)
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "relay"
        _fail(f"{error.format_message()} See `{path} --help`.", BadInput.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), BadInput.exit_code)
    except click.Abort:
        sys.exit(_INTERRUPTED_EXIT_CODE)
    except RelayError as error:
        _fail(str(error), error.exit_code)
    except Exception:
        # Before Python 3.13, the built-in hook would leave the lines of generated code out of the traceback.
        import traceback

        traceback.print_exc()
        sys.exit(1)
