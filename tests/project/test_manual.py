import re

import click
import pytest

from relay.cli.main import relay
from scripts import reference
from scripts.servers.process import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")

    assert broken == []


def options_of(command, words):
    """Those of the subcommand that the words name. Where they name none, those of any."""
    own = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
    if not isinstance(command, click.Group):
        return own
    context = click.Context(command)
    names = command.list_commands(context)
    chosen = words[:1] if words and words[0] in names else names
    return own.union(*(options_of(command.get_command(context, name), words[1:]) for name in chosen))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_the_options_that_the_manual_gives_them(page):
    lines = re.findall(r"(?:^ *|`|\$ |\| |&& )relay ([^`\n|#&]*)", page.read_text().replace("\\\n", ""), re.M)

    unknown = [
        (line, option)
        for line in lines
        for option in re.findall(r"(?<![\w-])--[a-z0-9-]+", line)
        if option not in options_of(relay, line.split())
    ]

    assert unknown == []


def test_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "Run `make reference`."
