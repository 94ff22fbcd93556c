"""Avro beside the relay's own JSON. The registry is the tests' stand-in, which a run asks three times."""

from contextlib import AbstractContextManager

from relay.kafka.avro_reader import AvroReader
from relay.kafka.registry import RegistryAccess, SchemaRegistry
from scripts.bench import cdc
from scripts.bench.arena import Arena, Scenario
from scripts.bench.changes import Tables
from scripts.bench.figures import Figure
from scripts.bench.shapes import NARROW
from scripts.bench.topics import Output
from scripts.bench.workers import Worker
from tests.support.registry import Registry


class AvroCapture(cdc.Capture):
    def __init__(self, tables: Tables, load: str, registry_url: str) -> None:
        super().__init__(tables, load, "avro", exactly_once=True)
        self._url = registry_url

    def ours(self, name: str) -> AbstractContextManager[Worker]:
        arguments = self._tables.relay_arguments(name, snapshot=self._snapshot)
        return self.arena.relay(*arguments, "--format", "avro", "--schema-registry", self._url)

    def check(self, output: Output) -> None:
        reader = AvroReader(SchemaRegistry(RegistryAccess((self._url,))))
        self._tables.check(output, self._operation, reader.read)


def beside_json(load: str) -> Scenario:
    def scenario(arena: Arena) -> list[Figure]:
        if arena.earlier:
            return []  # It may have no Avro.
        tables = cdc.inserted(arena, NARROW, arena.rows)
        title = f"Avro, {cdc.LOADS[load]}"
        figure = Figure(title, "records/s", tables.count, [], "Our JSON", least_lead=1, most_mb=200)
        with Registry() as registry:
            avro, json = AvroCapture(tables, load, registry.url), cdc.Capture(tables, load, "json", True)
            return [arena.contest(figure, lambda: avro.run(avro.ours), lambda: json.run(json.ours))]

    return scenario
