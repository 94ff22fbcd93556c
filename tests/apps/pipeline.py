"""A relay and a sink on their default settings, and an account of what they publish."""

import json
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from tests.apps import comparison
from tests.support.waiting import wait_until

PATIENCE = 600


@dataclass
class Cost:
    # By (table, op). A tombstone's op is None.
    records: Counter = field(default_factory=Counter)
    # The table and the cause of each generation that began with a snapshot.
    snapshots: list = field(default_factory=list)

    def __str__(self):
        reread = sum(count for (_, op), count in self.records.items() if op == "r")
        summary = f"{self.records.total():,} records, {reread:,} of them from {len(self.snapshots)} snapshots"
        return "\n  ".join([summary, *(f"{table}: {cause}" for table, cause in self.snapshots)])


class Pipeline:
    def __init__(self, relay, kafka, topics, source, mirror):
        self.source, self.mirror = source, mirror
        self._relay, self._topics = relay, topics
        self._sides = ("--source", source.url, "--target", mirror.url)
        self._schema_topic = f"relay.cdc-{source.name}.schema"
        self._processes = []
        relay.env = {"RELAY_BROKERS": kafka.bootstrap}

    def start(self):
        self._processes = [
            self._relay.start("cdc", "--db", self.source.url),
            self._relay.start("sink", "--db", self.mirror.url, "--topic", f"cdc.{self.source.name}.*"),
        ]
        self.catch_up()

    def catch_up(self):
        def caught_up():
            for process in self._processes:
                assert process.running, process.stderr[-4000:]
            return self._relay.run("wait", *self._sides, "--timeout", "30s").code == 0

        wait_until(caught_up, "the mirror to catch up", timeout=PATIENCE, interval=1)

    @contextmanager
    def cost_of(self, what):
        """The cost is filled in, and printed, when the block has ended and the mirror has caught up."""
        self.catch_up()
        known = self._snapshots()
        starts = self._topics.ends(f"cdc.{self.source.name}.")
        cost = Cost()
        yield cost
        self.catch_up()
        for record in self._topics.read_between(starts, self._topics.ends(f"cdc.{self.source.name}.")):
            cost.records[record.topic.split(".")[-1], record.value and json.loads(record.value)["op"]] += 1
        cost.snapshots += [
            found for generation, found in self._snapshots().items() if generation not in known
        ]
        print(f"{what}: {cost}")

    def faults(self, *reports):
        """Where the mirror is no replica: in its definitions, its answers, its rows read or its rows."""
        self.catch_up()
        # Indexes and defaults may arrive a little later than the rows.
        with suppress(AssertionError):
            wait_until(lambda: not comparison.definition_faults(self.source, self.mirror), interval=1)
        verified = self._relay.run("verify", *self._sides, timeout=PATIENCE)
        return (
            comparison.definition_faults(self.source, self.mirror)
            + comparison.query_faults(self.source, self.mirror, reports)
            + [verified.output] * (verified.code != 0)
            + [process.stderr for process in self._processes if "Traceback" in process.stderr]
        )

    def _snapshots(self):
        messages = self._topics.read(self._schema_topic)
        generations = [
            json.loads(each.value) for each in messages if each.key.startswith(b"table ") and each.value
        ]
        return {
            (each["topic"], each["number"]): (each["table"], each["cause"])
            for each in generations
            if each["snapshot"] == "rows"
        }
