"""Reads the source's messages for commands and plurals that were spelt by hand."""

import ast
import re

import click
import pytest

from relay.cli.main import relay
from relay.core import advice
from scripts.servers.process import ROOT


def leaves(command, words=()):
    if not isinstance(command, click.Group):
        yield " ".join(words), command
        return
    for name in command.list_commands(None):
        yield from leaves(command.get_command(None, name), (*words, name))


COMMANDS = dict(leaves(relay))
NAMES = "|".join(sorted({*COMMANDS, *relay.list_commands(None)}, key=len, reverse=True))
# A command's name alone may stand in a sentence. With arguments, or as the thing to run, it must be whole.
BY_HAND = re.compile(rf"(`|^)relay (?>{NAMES})(?!`)|\b([Rr]un|[Ss]ee) `relay (?:{NAMES})`")


def messages():
    """Every text but docstrings and help, whose examples cannot know the reader's servers."""
    for path in sorted((ROOT / "relay").rglob("*.py")):
        pending = [ast.parse(path.read_text())]
        while pending:
            match node := pending.pop():
                case ast.Expr(value=ast.Constant()) | ast.keyword(arg="help"):
                    pass
                case ast.JoinedStr(values=parts):
                    text = "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts)
                    yield f"{path.relative_to(ROOT)}:{node.lineno}", text
                case ast.Constant(value=str(text)):
                    yield f"{path.relative_to(ROOT)}:{node.lineno}", text
                case _:
                    pending.extend(ast.iter_child_nodes(node))


def test_no_message_spells_a_command_by_hand():
    assert [place for place, text in messages() if BY_HAND.search(text)] == [], "Use relay.core.advice."


def test_no_message_leaves_the_plural_to_the_reader():
    assert [place for place, text in messages() if re.search(r"[a-z]\(s\)", text)] == [], (
        "Use relay.core.counts."
    )


@pytest.mark.parametrize("running", ["outbox", "cdc", "sink"])
def test_printed_command_inherits_only_options_that_it_takes(running, monkeypatch):
    given = {flag: "mysql://u@h/d" for option in COMMANDS[running].params for flag in option.opts}
    monkeypatch.setattr(advice, "_given", advice._Invocation(running, given))

    for name, command in COMMANDS.items():
        printed = {word for word in advice.command_line(name).split() if word.startswith("--")}
        assert printed <= {flag for option in command.params for flag in option.opts}, name
