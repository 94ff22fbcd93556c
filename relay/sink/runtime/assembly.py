"""Puts a sink's parts together without writing anything, for a start or for `relay doctor`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from relay.kafka.admin import Admin
from relay.mysql.database import Database
from relay.sink.applier import Applier
from relay.sink.handlers.aggregate_types import AggregateTypes, find_templates
from relay.sink.handlers.applier import Handler, HandlerApplier
from relay.sink.handlers.projection import Projection
from relay.sink.mirror.applier import MirrorApplier
from relay.sink.offsets import Offsets
from relay.sink.runtime import discovery
from relay.sink.schema_follower import SchemaFollower
from relay.sink.settings import SinkSettings
from relay.sink.target import TargetConnection

# A handler, the name of --table, or None for a mirror.
Destination = Handler | str | None


class SinkParts(NamedTuple):
    settings: SinkSettings
    admin: Admin
    target: TargetConnection
    offsets: Offsets
    applier: Applier
    # It has read all that the relays had committed.
    schemas: SchemaFollower
    # Every topic that the client may see.
    topic_names: list[str]
    templates: set[str]


@contextmanager
def assembled(
    database: Database, admin: Admin, settings: SinkSettings, destination: Destination
) -> Iterator[SinkParts]:
    with ExitStack() as exits:
        target = TargetConnection(database, is_impatient=destination is None)
        exits.callback(target.disconnect)
        names = admin.names()
        schemas = SchemaFollower(admin.cluster, lambda topic: discovery.wanted(topic, settings))
        exits.callback(schemas.close)
        schemas.follow(names)
        schemas.catch_up(admin)
        offsets = Offsets(target, settings.group)
        templates = set() if destination is None else find_templates(target.session, admin, names, settings)
        applier: Applier
        if destination is None:
            applier = MirrorApplier(target, offsets, schemas, settings.mirror_options)
        elif isinstance(destination, str):
            applier = Projection(target, destination, AggregateTypes(templates))
        else:
            applier = HandlerApplier(target, destination, AggregateTypes(templates))
        yield SinkParts(settings, admin, target, offsets, applier, schemas, names, templates)
