"""The one way to put a `relay ...` command into a message, so that it works when it is pasted.

The options that this process was given are noted as they are read, before any thread starts. A printed
command repeats those that say where Kafka and MySQL are and which relay is meant, but never a secret.
"""

import os
import re
import shlex
from dataclasses import dataclass, field
from urllib.parse import unquote

from relay.core.kafka_names import relay_name
from relay.core.redact import is_secret_name, url_without_secrets

# The commands that work on the same database as `relay outbox`, `relay cdc` or `relay sink`.
FAMILIES = {
    **dict.fromkeys(["outbox", "migrate", "set-aside", "resume", "republish"], "outbox"),
    **dict.fromkeys(["cdc", "resnapshot", "skip", "position"], "cdc"),
    **dict.fromkeys(["sink", "dead-letters", "ui"], "sink"),
}
_WITHOUT_KAFKA = ("migrate", "dead-letters", "verify", "ddl-cost", "import-debezium")
_WITHOUT_DATABASE = ("resnapshot", "skip", "position show")
_URL_OPTIONS = ("--db", "--source", "--target")
_JAAS_USER = re.compile(r"""\busername\s*=\s*(["'])(.*?)\1""")

# For each option, the values that it is given with. True stands for a switch, and None for no option.
Options = dict[str, object]


@dataclass
class _Invocation:
    subcommand: str = ""
    options: Options = field(default_factory=dict)
    config_file: str | None = None
    # Those of the options that only the file gave.
    from_file: Options = field(default_factory=dict)


_given = _Invocation()


def note_config_file(path: str | None) -> None:
    """Call it before a command's first option is noted."""
    _given.options, _given.config_file, _given.from_file = {}, path, {}


def note_option(
    subcommand: str, flag: str, value: object, *, from_variable: bool, from_file: bool = False
) -> None:
    _given.subcommand = subcommand
    if flag.endswith("kafka-property") and isinstance(value, list | tuple):
        printable = [_property_without_secret(pair) for pair in value]
        if from_variable and printable != list(value):
            return  # One -X would replace the whole variable, and its secret with it.
        value = [pair for pair in printable if pair]
    _given.options[flag] = value
    if from_file:
        _given.from_file[flag] = value


def command(subcommand: str, /, *arguments: object, **options: object) -> str:
    """A command for a sentence, in backticks: command("topics alter", topic, config=["a=1", "b=2"]).

    An option is a keyword: from_id=1 gives `--from-id 1`, and all=True gives `--all`. It replaces what
    this process was given, and None leaves that out.
    """
    return f"`{command_line(subcommand, *arguments, **options)}`"


def command_line(subcommand: str, /, *arguments: object, **options: object) -> str:
    """Like `command`, but bare, for a line of its own."""
    own = _flags(options)
    inherited = {flag: value for flag, value in _inherited(subcommand).items() if flag not in own}
    return _spell(subcommand, [str(argument) for argument in arguments], own | inherited)


def target_command_line(subcommand: str, /, *arguments: object, **options: object) -> str:
    """Like `command_line`, for a replay's target if that is reached with the --target-kafka-* options."""
    client = {
        flag.replace("target-", "", 1): value for flag, value in _starting_with("--target-kafka-").items()
    }
    line = _spell(subcommand, [str(argument) for argument in arguments], client | _flags(options))
    # The source's credentials are never shown to another cluster.
    unset = [f"-u {shlex.quote(name)}" for name in sorted(os.environ) if name.startswith("RELAY_KAFKA_")]
    return f"env {' '.join(unset)} {line}" if unset else line


def again(**options: object) -> str:
    """This process's own command with all its options, and these too. A list adds to the values given."""
    return f"`{again_line(**options)}`"


def again_line(**options: object) -> str:
    """Like `again`, but bare, for a line of its own."""
    merged = dict(_given.options)
    for flag, value in _flags(options).items():
        merged[flag] = [*_values(merged.get(flag)), *value] if isinstance(value, list) else value
    return _spell(_given.subcommand, [], _with_config_file(merged))


def doctor() -> str | None:
    """The `relay doctor` that checks what this process needs. None if there is none for this command."""
    if _given.subcommand in ("outbox", "cdc", "sink"):
        return f"`{_spell(f'doctor {_given.subcommand}', [], _with_config_file(_given.options))}`"
    family = _family(_given.subcommand)
    is_doctor = _given.subcommand.startswith("doctor")
    if family in ("outbox", "cdc") and not is_doctor and {"--db", "--brokers"} <= _given.options.keys():
        return command(f"doctor {family}")
    return None


def _with_config_file(options: Options) -> Options:
    """Names the file in place of what it gives, unless one of its options has to go."""
    from_file = _given.from_file
    if not _given.config_file or any(
        _values(from_file[flag]) and not _values(options[flag]) for flag in from_file
    ):
        return options
    own = {
        flag: value for flag, value in options.items() if flag not in from_file or from_file[flag] != value
    }
    return {"--config": _given.config_file} | own


def _property_without_secret(pair: str) -> str | None:
    """The pasted command asks for a SASL password that it lacks, and for a secret that is only named."""
    name = pair.partition("=")[0].strip()
    if name == "sasl.jaas.config" and (user := _JAAS_USER.search(pair)):
        return f"sasl.username={user[2]}"
    if name == "sasl.password":
        return None
    return name if is_secret_name(name) else pair


def _family(subcommand: str) -> str | None:
    if subcommand == "doctor source":
        return "cdc"
    return FAMILIES.get(subcommand.removeprefix("doctor ").partition(" ")[0])


def _inherited(subcommand: str) -> Options:
    ours, theirs = _family(_given.subcommand), _family(subcommand)
    same_database = ours and theirs and (ours == "sink") == (theirs == "sink")
    inherited: Options = {}
    if same_database and theirs and theirs != "sink" and subcommand != "migrate":
        inherited["--name"] = (ours == theirs and _given.options.get("--name")) or _default_name(theirs)
    if same_database and subcommand not in _WITHOUT_DATABASE:
        inherited |= _starting_with("--db")
    if not subcommand.startswith(_WITHOUT_KAFKA):
        inherited |= _starting_with("--brokers", "--kafka-")
    return inherited


def _starting_with(*starts: str) -> Options:
    return {flag: value for flag, value in _given.options.items() if flag.startswith(starts)}


def _default_name(kind: str) -> str | None:
    if "--db" not in _given.options:
        return None
    address = url_without_secrets(str(_given.options["--db"])).partition("://")[2]
    return relay_name(None, kind, unquote(address.partition("/")[2].partition("?")[0]))


def _flags(keywords: Options) -> Options:
    return {"--" + keyword.replace("_", "-"): value for keyword, value in keywords.items()}


def _values(value: object) -> list[object]:
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None or value is False else [value]


def _spell(subcommand: str, arguments: list[str], options: Options) -> str:
    words = []
    for flag, given in options.items():
        for value in _values(given):
            text = url_without_secrets(str(value)) if flag in _URL_OPTIONS else str(value)
            words += [flag] if value is True else [flag, text]
    looks_like_option = any(argument.startswith("-") for argument in arguments)
    words = [*words, "--", *arguments] if looks_like_option else [*arguments, *words]
    return shlex.join(["relay", *subcommand.split(), *words])
