"""The databases and command lines of one user's set-up, which stay the same from release to release."""

import json
from pathlib import Path

from scripts.servers.process import RELAY


class Pipeline:
    def __init__(self, relay, kafka, topics, name):
        self.relay = relay
        self.kafka = kafka
        self.topics = topics
        self.name = name
        self.program = RELAY
        relay.cwd = Path(__file__).parent
        relay.env["RELAY_BROKERS"] = kafka.bootstrap

    def start(self, *arguments):
        return self.relay.spawn(self.program, *arguments)

    def run(self, *arguments):
        return self.start(*arguments).wait()

    def ok(self, *arguments):
        result = self.run(*arguments)
        assert result.code == 0, result.output
        return result

    def drain(self, *commands):
        """Runs them side by side."""
        for process in [self.start(*command, "--drain") for command in commands]:
            result = process.wait()
            assert result.code == 0, result.output


class Events(Pipeline):
    """An outbox, a sink with --table, a sink with a handler and an inbox, and a replay."""

    def __init__(self, make_db, *fixtures):
        super().__init__(*fixtures)
        self.app, self.views = make_db("app"), make_db("views")
        self.databases = {"app": self.app, "views": self.views}
        self.topic, self.copy = f"outbox.event.{self.name}", f"copy.{self.name}"
        self.outbox = ("outbox", "--db", self.app.url, "--partitions", 2, "--retention", "9000d")
        sink = ("sink", "--db", self.views.url, "--topic", self.topic)
        self.table_sink = (*sink, "--table", "latest")
        self.handler_sink = (*sink, "--handler", "billing:handle")
        self.replay = ("replay", "--from", self.topic, "--to", self.copy)

    def install(self):
        self.ok("migrate", "--db", self.app.url)
        self.views.execute_all(
            "CREATE TABLE journal (n SERIAL, aggregate VARCHAR(20), label VARCHAR(20))",
            "CREATE TABLE refused (label VARCHAR(20) PRIMARY KEY)",
        )

    def insert(self, label, connection=None):
        """The label's first letter is the aggregate's id."""
        statement = (
            "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload) "
            "VALUES (%s, %s, 'Happened', %s)"
        )
        execute = connection.cursor().execute if connection else self.app.execute
        execute(statement, (self.name, label[0], json.dumps({"label": label})))

    def labels(self, topic):
        """Each aggregate's in the order of the topic."""
        return by_aggregate(json.loads(record.value)["label"] for record in self.topics.read(topic))

    def journal(self):
        return by_aggregate(self.views.column("SELECT label FROM journal ORDER BY n"))

    def latest(self):
        payloads = self.views.column("SELECT payload FROM latest ORDER BY aggregate_id")
        return [json.loads(payload)["label"] for payload in payloads]


class Changes(Pipeline):
    """Change capture and a mirror."""

    def __init__(self, make_db, *fixtures):
        super().__init__(*fixtures)
        self.shop, self.mirror = make_db("shop"), make_db("mirror")
        self.databases = {"shop": self.shop, "mirror": self.mirror}
        self.relay_name = f"cdc-{self.shop.name}"
        self.cdc = ("cdc", "--db", self.shop.url, "--partitions", 2, "--exclude-column", "customers.password")
        self.sink = ("sink", "--db", self.mirror.url, "--topic", self.topic("*"))
        self.verify = ("verify", "--source", self.shop.url, "--target", self.mirror.url)

    def topic(self, table):
        return f"cdc.{self.shop.name}.{table}"

    def changes(self, table):
        """The key and the op of each record but the tombstones, in order for each key."""
        records = [record for record in self.topics.read(self.topic(table)) if record.value]
        found = [(*json.loads(record.key).values(), json.loads(record.value)["op"]) for record in records]
        return sorted(found, key=lambda change: change[0])

    def assert_mirrored(self, table, columns="*"):
        query = f"SELECT {columns} FROM {table}"
        assert sorted(self.mirror.query(query)) == sorted(self.shop.query(query))


def by_aggregate(labels):
    return sorted(labels, key=lambda label: label[0])
