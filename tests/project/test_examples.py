"""The manual's examples run as they are printed, under a test's own names.

Those of enqueue.md, connections.md and leaving-debezium.md run beside the tests of their subjects.
"""

import os
import re
import sys

import pytest

from relay import outbox
from scripts.servers.process import RELAY, ROOT


class Reader:
    def __init__(self, shop, mirror, kafka, relay, directory):
        self.shop, self.mirror, self._relay, self._directory = shop, mirror, relay, directory
        name = shop.name
        self._ours = {
            r"mysql://relay:secret@localhost/shop": shop.url,
            r"mysql://relay:secret@localhost/mirror": mirror.url,
            r"localhost:9092": kafka.bootstrap,
            r"\bshop\b": name,
            r"\bmirror\b": mirror.name,
            r"(?<=TO |ER )relay\b": name,
            r'(?<=")invoice(?=")|(?<=event\.)(invoice|order)\b|invoice-mailer|(?<=--group )views': name,
            r"(?<= )(?:orders|copy|check|billing)\b": rf"{name}-\g<0>",
            # Other tests' relays report to the same cluster.
            r"relay status": f"relay status outbox-{name} cdc-{name} sink-{mirror.name}",
            r"python3 -m venv .*|pip install .*|CREATE DATABASE .*": "",
        }
        relay.env |= {"PATH": f"{RELAY.parent}{os.pathsep}{os.environ['PATH']}"}
        self.connections = {
            "RELAY_DB": shop.url,
            "RELAY_SINK_DB": mirror.url,
            "RELAY_BROKERS": kafka.bootstrap,
        }

    def blocks(self, page, languages):
        text = (ROOT / "docs" / page).read_text()
        for written, ours in self._ours.items():
            text = re.sub(written, ours, text)
        return re.findall(rf"```({languages})\n(.*?)```", text, re.DOTALL)

    def run_sql(self, page, db):
        for _, code in self.blocks(page, "sql"):
            db.execute_all(*code.split(";\n")[:-1])

    def run(self, blocks, **env):
        steps = [
            code if language == "sh" else f"{sys.executable} - <<'END'\n{code}END\n"
            for language, code in blocks
        ]
        result = self._relay.spawn("sh", "-ec", "".join(steps), env=env, cwd=self._directory).wait(170)
        assert result.code == 0, result.output
        return result.stdout

    def follow(self, page, count=None):
        """With nobody at the terminal, what would run on ends once it is idle, and what asks gets a yes."""
        unattended = dict.fromkeys(("RELAY_DRAIN", "RELAY_CONSUME_DRAIN", "RELAY_YES"), "1")
        return self.run(self.blocks(page, "sh")[:count], **self.connections, **unattended)

    def enqueue(self, *events):
        with self.shop.engine.begin() as connection:
            for event_type, payload in events:
                outbox.enqueue(connection, self.shop.name, 1, event_type, payload)


@pytest.fixture
def reader(make_db, kafka, relay, tmp_path):
    return Reader(make_db(), make_db("mirror"), kafka, relay, tmp_path)


def test_quickstart_works_with_the_account_that_it_makes(reader, mysql, name):
    reader.run_sql("quickstart.md", reader.shop)
    account = mysql.url(user=name, password="secret")
    blocks = [
        (kind, code.replace(mysql.url(), account))
        for kind, code in reader.blocks("quickstart.md", "sh|python")
    ]

    output = reader.run(blocks)

    assert """b'1' b'InvoiceSent' b'{"total":"12.50"}'""" in output
    assert reader.mirror.query("SELECT id, CAST(total AS CHAR) FROM invoices") == [(1, "12.50")]


@pytest.mark.slow
def test_outbox_page_publishes_and_sink_page_adds_up(reader, relay, tmp_path):
    relay.ok("migrate", "--db", reader.shop.url)
    reader.enqueue(("OrderPaid", {"total": "0.10"}), ("OrderPaid", {"total": "0.20"}), ("OrderDeleted", None))
    reader.follow("outbox.md")
    reader.run_sql("sink.md", reader.mirror)
    (_, handler), (_, inbox) = reader.blocks("sink.md", "python")
    (tmp_path / "views.py").write_text(handler)

    reader.follow("sink.md")
    charged = []
    scope = {"engine": reader.mirror.engine, "event_id": "1", "event": "paid"}
    for _ in range(2):
        exec(inbox, scope | {"charge": lambda _, event: charged.append(event)})

    assert reader.mirror.column("SELECT CAST(total AS CHAR) FROM revenue") == ["0.30"]
    assert charged == ["paid"]


@pytest.mark.slow
def test_change_capture_page_shows_a_row(reader):
    reader.shop.execute_all("CREATE TABLE orders (id INT PRIMARY KEY)", "INSERT INTO orders VALUES (7)")

    assert '"after":{"id":7}' in reader.follow("cdc.md")


@pytest.mark.slow
def test_kafka_commands_and_replay_pages_work_from_top_to_bottom(reader, topics, name):
    output = reader.follow("kafka-commands.md")
    reader.follow("replay.md", 1)  # Its other example needs a second cluster.

    assert "Every record arrived once" in output
    for copy, count in ((f"{name}-copy", 2), (f"{name}-orders-copy", 1)):
        assert [(each.key, each.value) for each in topics.read(copy)] == [(b"order-7", b"paid")] * count
