"""What `relay cdc --format avro` needs of its schema registry."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from relay.cdc import inventory
from relay.cdc.avro_settings import AvroSettings
from relay.cdc.declarations import declared_in_catalog
from relay.cdc.reshaping import table_reshaper
from relay.cdc.settings import CaptureSettings
from relay.core.checks import Check, fault, ok
from relay.core.counts import counted
from relay.core.errors import Stop
from relay.doctor.capture import CaptureChecks
from relay.formats.avro.schemas import avro_schema
from relay.formats.connect_schema import ConnectSchema
from relay.formats.pipeline import RecordPipeline
from relay.formats.shape import StructWriter, plain_json
from relay.kafka.admin import Admin
from relay.kafka.registry import RegistryAccess, SchemaRegistry
from relay.model.schema import TableSchema
from relay.mysql import catalog
from relay.mysql.database import Database


@dataclass
class AvroChecks(CaptureChecks):
    avro: AvroSettings = field(kw_only=True)

    def check_registry(self) -> Iterator[Check]:
        return check_registry(self.avro.registry)

    def check_state(self, database: Database, admin: Admin) -> Iterator[Check]:
        yield from super().check_state(database, admin)
        # Later, a table's schema depends on the DDL that the relay has followed, and not just on the catalog.
        if self._is_first_run:
            yield from self._check_schemas(database)

    def _check_schemas(self, database: Database) -> Iterator[Check]:
        """The subjects may hold the schemas of a connector that the relay is to replace."""
        with database.connect() as session:
            selection = replace(self.settings.selection, ignore_case=catalog.ignores_case(session))
            names = inventory.list_tables(session, selection)
            schemas = list(filter(None, (catalog.read_schema(session, *name) for name in names)))
        declared = declared_in_catalog(database, self.settings, names)
        settings = replace(self.settings, selection=selection, declared=declared.__getitem__)
        registry = SchemaRegistry(self.avro.registry)
        faults = [found for schema in schemas if (found := self._fault(registry, settings, schema))]
        yield from faults or [
            ok("registry", f"The schemas of {counted(len(schemas), 'table')} are compatible.")
        ]

    def _fault(
        self, registry: SchemaRegistry, settings: CaptureSettings, schema: TableSchema
    ) -> Check | None:
        def check(schema: ConnectSchema, topic: str, part: str) -> StructWriter:
            registry.check(f"{topic}-{part}", avro_schema(schema, self.avro.names))
            return plain_json(schema, topic, part)

        name = settings.selection.fold((schema.database, schema.table))
        try:
            options = settings.record_options(schema, settings.selection.excluded_from(schema))
            table_reshaper(
                settings, check, name, RecordPipeline(schema, options).schema, settings.declared(name)
            )
        except Stop as refusal:
            return fault("registry", str(refusal))
        return None


def check_registry(access: RegistryAccess) -> Iterator[Check]:
    registry = SchemaRegistry(access)
    level = registry.compatibility()
    yield ok("registry", f"{registry} answers{f', and its compatibility level is {level}' if level else ''}.")
    if (mode := registry.mode()) not in (None, "READWRITE"):
        fix = "Set its mode to READWRITE, or register each schema in advance."
        yield fault(
            "registry", f"{registry} is in the mode {mode}, and takes no new schema.", fix, fatal=False
        )
