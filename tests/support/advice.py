"""Takes the commands and the SQL out of a message, and runs them as a user would paste them."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from scripts.servers.process import RELAY
from tests.support.commands import RUN_TIMEOUT
from tests.support.waiting import wait_until

_SHELL_WORDS = r"""(?:[^`'"\n]|'[^']*'|"[^"]*")*"""
_RELAY = r"(?:env (?:-u \w+ )+)?relay "
_COMMAND = re.compile(rf"`({_RELAY}{_SHELL_WORDS})`|^ *(relay {_SHELL_WORDS})$", re.MULTILINE)
_VERBS = "GRANT|REVOKE|SET (?:PERSIST|GLOBAL)|(?:ALTER|CREATE|DROP|RENAME) [A-Z]+|DELETE FROM|UPDATE|KILL|XA"
_STATEMENT = re.compile(rf"\b(?:{_VERBS}) (?:[^`';\n]|`[^`]*`|'[^']*')*;")
_PASSWORDS = {"MySQL": r"://[^:/]*:(.*)@", "Kafka": r"""\.password=(.*)|password="(.*)";"""}


def commands_in(message, subcommand=""):
    """Those with an option. Without one, as in "written by `relay cdc`", it is only a command's name."""
    found = [quoted or bare for quoted, bare in _COMMAND.findall(message)]
    return [each for each in found if " --" in each and re.match(_RELAY + subcommand, each)]


def statements_in(message):
    """Each must end with a semicolon, as the mysql client wants it."""
    return _STATEMENT.findall(message)


def paste_sql(db, message):
    statements = statements_in(message)
    assert statements, f"No SQL in: {message}"
    db.execute_all(*statements)


def paste(relay, message, subcommand="", *, code=0, env=None):
    """Runs the message's first `relay SUBCOMMAND ...` to its end, and checks its exit code."""
    commands = commands_in(message, subcommand)
    assert commands, f"No `relay {subcommand} ...` in: {message}"
    result = _run_on_terminal(relay, commands[0], env or {})
    assert result.code == code, f"{commands[0]}\n{result.output}"
    return result


def _run_on_terminal(relay, command, more_env):
    """With the variables and the directory of the process that printed it.

    The user agrees to each question, and types the password that stood in that process's options.
    """
    printers = (each for each in reversed(relay.processes) if command in each.output)
    origin = next(printers, relay.processes[-1] if relay.processes else None)
    path = f"{RELAY.parent}{os.pathsep}{os.environ['PATH']}"
    env = {**(origin.env if origin else {}), **more_env, "PATH": path}
    keyboard, terminal = os.openpty()
    try:
        stdin = Path(os.ttyname(terminal))
        shell = relay.spawn("sh", "-c", f"exec {command}", env=env, cwd=origin and origin.cwd, stdin=stdin)
        answered = 0

        def has_ended():
            nonlocal answered
            questions = re.findall(r"Password of .*? for (MySQL|Kafka)|\[y/N\]", shell.stderr)
            for server in questions[answered:]:
                os.write(keyboard, f"{_password(origin, server) if server else 'y'}\n".encode())
            answered = len(questions)
            return not shell.running

        wait_until(has_ended, f"the end of {command}", timeout=RUN_TIMEOUT)
        return shell.wait()
    finally:
        os.close(keyboard)
        os.close(terminal)


def _password(origin, server):
    for word in origin.command if origin else []:
        if match := re.search(_PASSWORDS[server], word):
            return unquote(match[1]) if server == "MySQL" else match[match.lastindex]
    raise AssertionError(f"The pasted command asks for a password for {server} that nobody gave.")
