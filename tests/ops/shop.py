"""An application with an outbox, and ways to look at its relay."""

import http.client
import re
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from relay.outbox.migrate import migrate
from tests.support.waiting import wait_until


class Shop:
    def __init__(self, db, relay):
        self.db = db
        self.name = f"outbox-{db.name}"
        self.topic = f"outbox.event.{db.name}"
        self._relay = relay
        migrate(db.engine)
        relay.env["RELAY_DB"] = db.url

    def add(self, *payloads, key="1"):
        self.db.execute_many(
            "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload) VALUES (%s, %s, %s, %s)",
            [(self.db.name, key, "Changed", payload) for payload in payloads],
        )

    def status(self, *options, name=None):
        """The exit code, and the entry or None."""
        result = self._relay.run("status", name or self.name, "--json", *options)
        return result.code, next(iter(result.json()["relays"]), None)

    def wait_for(self, *options, name=None, **expected):
        def reached():
            code, entry = self.status(*options, name=name)
            return entry and expected.items() <= entry.items() and (code, entry)

        return wait_until(reached, f"the status {expected}", interval=0.3)


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str


def get(address, path, method="GET", **headers):
    connection = http.client.HTTPConnection(str(address), timeout=30)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read().decode())
    finally:
        connection.close()


class Site:
    """What a process serves over HTTP."""

    def __init__(self, process):
        process.wait_for_log("Serving ")
        self.process = process
        self.address = re.search(r"Serving .*http://([^/]+)/", process.stderr)[1]

    def get(self, path, method="GET", **headers):
        return get(self.address, path, method, **headers)

    def metrics(self):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return {sample.name: sample.value for family in families for sample in family.samples}
