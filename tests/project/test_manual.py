import os
import re
import sys
from pathlib import Path

import pytest

from scripts import reference
from scripts.servers.process import RELAY

ROOT = Path(__file__).parents[2]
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


def test_every_option_in_the_manual_exists():
    known = set(re.findall(r"--[a-z-]+", reference.page())) | {"--help", "--version"}
    lines = [line for page in PAGES for line in re.findall(r"(?:^|`)relay [^`\n|#]*", page.read_text(), re.M)]

    assert {option for line in lines for option in re.findall(r"(?<= )--[a-z-]+", line)} - known == set()


def test_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "Run `make reference`."


def test_quickstart_works_as_written(make_db, kafka, relay, name):
    shop, mirror = make_db(), make_db("mirror")
    text = (ROOT / "docs" / "quickstart.md").read_text()
    for written, ours in {
        "mysql://relay:secret@localhost/shop": shop.url,
        "mysql://relay:secret@localhost/mirror": mirror.url,
        "localhost:9092": kafka.bootstrap,
        "shop.": f"{name}.",
        '"invoice"': f'"{name}"',
        "event.invoice": f"event.{name}",
        "invoice-mailer": name,
        "pip install .": "",
        # Other tests' relays report to the same cluster.
        "relay status": f"relay status outbox-{name} cdc-{name} sink-{name}_mirror",
    }.items():
        text = text.replace(written, ours)
    steps = [
        code if language == "sh" else f"{sys.executable} - <<'END'\n{code}END\n"
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    ]

    path = f"{Path(RELAY).parent}{os.pathsep}{os.environ['PATH']}"
    result = relay.spawn("sh", "-ec", "".join(steps), env={"PATH": path}).wait()

    assert result.code == 0, result.output
    assert """b'1' b'InvoiceSent' b'{"total":"12.50"}'""" in result.stdout
    assert mirror.query("SELECT id, CAST(total AS CHAR) FROM invoices") == [(1, "12.50")]
