"""A generation store without Kafka, and a clock that the test moves."""

import json

from relay.cdc.ddl.judgement import Rules, judge
from relay.cdc.ddl.parser import effects_of
from relay.cdc.ddl.tokens import tokenize
from relay.cdc.exclusions.guard import Exclusions
from relay.cdc.generations.data_topics import Extent
from relay.cdc.generations.store import GenerationStore
from relay.cdc.selection import Selection
from relay.cdc.settings import CaptureSettings
from relay.model.generation import SchemaTopic
from relay.model.schema import Column, KeyPart, TableSchema

ORDERS, ITEMS = ("shop", "orders"), ("shop", "items")


def schema_of(table, *more, key=("id",)):
    columns = (Column("id", "int", nullable=False), *(Column(name, "int") for name in more))
    return TableSchema(*table, columns, tuple(map(KeyPart, key)))


class FakeDataTopics:
    """Every topic has two partitions, which end at `ends`."""

    def __init__(self):
        self.ends = (0, 0)
        self.deleted = set()
        self.claimed = []

    def open(self, topics, claimed, written):
        self.claimed += claimed
        return dict.fromkeys(topics, Extent("id", self.ends))

    def extents(self, generations):
        return {each.topic: Extent("id", self.ends) for each in generations if each.topic not in self.deleted}


class StoreRig:
    def __init__(self, **options):
        self.now = 1000.0
        self.kafka = FakeDataTopics()
        self.messages = []
        self.restart(**options)

    def restart(self, excluded_columns=(), **options):
        """Makes a new store from what has been saved."""
        contents = SchemaTopic("relay.test.schema")
        for message in self.messages:
            contents.apply(*message)
        self.settings = CaptureSettings(Selection("shop", excluded_columns=excluded_columns), **options)
        exclusions = Exclusions(contents, self.settings.selection)
        self.store = GenerationStore(
            contents, self.kafka, "test", self.settings, exclusions, lambda: self.now
        )
        self.store.note_server("server")

    def alter(self, table, clauses):
        """Follows an ALTER that must keep every value."""
        effects = effects_of(tokenize(f"ALTER TABLE {table[1]} {clauses}"), table[0])
        self.store.exclusions.lineage.follow(effects)
        after = judge(self.store.known_table(self.store.live[table]), *effects, Rules(0, "latin1_bin", {}))
        self.store.expect_columns(table, after)

    def save(self):
        """Returns what to call when the batch commits."""
        run, on_commit = self.store.save()
        self.messages += zip(run.keys, run.values, strict=True)
        return on_commit

    def settle(self):
        """Saves, commits and seals until nothing is left to write."""
        self.store.seal()
        while self.store.has_changes:
            self.save()()
            self.store.seal()

    def stored(self, table, *fields):
        """These fields of the table's last message."""
        message = json.loads(dict(self.messages)[f"table cdc.{'.'.join(table)}".encode()])
        return [message[field] for field in fields]
