import json
from pathlib import Path

import pytest

from tests.sink.pipelines import Mirror

SALT = "a salt that is long enough"


class PrivateMirror(Mirror):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.relay.env["RELAY_HASH_SALT"] = SALT
        self.relay.cwd = Path(__file__).parent

    def verify(self, *more):
        return self.relay.run(
            "verify", "--source", self.source.url, "--target", self.url, "--wait", "0", *more
        )

    def findings(self):
        tables = self.verify("--json").json()["tables"]
        return {each["source"].partition(".")[2]: each for each in tables}

    def ops(self, table):
        """Each record's op and the first part of its key, in the order of the keys."""
        records = sorted(self.topics.read(self.topic(table)), key=lambda each: each.key)
        return [
            (json.loads(each.value)["op"], *json.loads(each.key).values()) for each in records if each.value
        ]

    def generation(self, table):
        records = self.topics.read(f"relay.{self.name}.schema")
        return [
            json.loads(each.value) for each in records if each.key == f"table {self.topic(table)}".encode()
        ][-1]

    def everything(self):
        """All that the commands have written to Kafka or printed."""
        records = [each for topic in self.topics.names(self.name) for each in self.topics.read(topic)]
        records += [
            each for each in self.topics.read("relay.status") if self.name.encode() in (each.key or b"")
        ]
        return repr([(each.key, each.value, each.headers) for each in records]) + "".join(
            each.output for each in self.relay.processes
        )


@pytest.fixture
def mirror(relay, db, make_db, kafka, topics, name):
    return PrivateMirror(relay, db, make_db("target"), kafka, topics, name)
