"""Puts a sink together, checks it and runs it."""

import gc
import logging
import sys
from contextlib import ExitStack

from relay.core.activity import Activity
from relay.core.errors import Retry
from relay.core.shutdown import Shutdown
from relay.kafka.cluster import Cluster
from relay.kafka.preflight import check_cluster
from relay.kafka.topics import Admin
from relay.mysql.database import Database
from relay.mysql.server import require_mysql_8
from relay.sink.applier import Applier
from relay.sink.dead_letters.topic import DeadLetterTopic
from relay.sink.handlers.aggregate_types import AggregateTypes, find_templates
from relay.sink.handlers.applier import Handler, HandlerApplier
from relay.sink.handlers.projection import Projection, refuse_changes
from relay.sink.mirror.applier import MirrorApplier
from relay.sink.offsets import Offsets
from relay.sink.runtime import discovery, preflight
from relay.sink.runtime.loop import Loop
from relay.sink.runtime.writer import BatchWriter
from relay.sink.schema_follower import SchemaFollower
from relay.sink.settings import SinkSettings
from relay.sink.state import ensure_state, store_templates
from relay.sink.target import Target

log = logging.getLogger(__name__)

# After each answer from MySQL, the writer waits this long for the thread that prepares the next batch.
_SWITCH_INTERVAL = 0.0002
# A batch keeps many small objects alive, and none of them is in a cycle.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def run_sink(
    database: Database,
    cluster: Cluster,
    settings: SinkSettings,
    destination: Handler | str | None,
    activity: Activity,
    shutdown: Shutdown,
) -> None:
    """`destination` is a handler, a projection's table, or None for a mirror."""
    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    with database.connect() as session:
        require_mysql_8(session, preflight.OLDEST_MYSQL)
    check_cluster(cluster, transactions=False)
    # Both servers have answered, so from here on a failure is an outage and not a typo.
    failures = 0
    while not shutdown.requested:
        try:
            _assemble_and_run(database, cluster, settings, destination, activity, shutdown)
            return
        except Retry as error:
            failures += 1
            shutdown.sleep(settings.backoff.report(error, failures, activity))


def _assemble_and_run(
    database: Database,
    cluster: Cluster,
    settings: SinkSettings,
    destination: Handler | str | None,
    activity: Activity,
    shutdown: Shutdown,
) -> None:
    with ExitStack() as exits:
        target = Target(database)
        exits.callback(target.disconnect)
        admin = exits.enter_context(Admin(cluster))
        names = admin.names()
        if not any(discovery.wanted(name, settings) for name in names):
            log.warning("No topic matches %s yet.", " or ".join(settings.patterns))

        schemas = SchemaFollower(cluster, lambda topic: discovery.wanted(topic, settings))
        exits.callback(schemas.close)
        schemas.follow(names)
        schemas.catch_up(admin)
        for published in schemas.tables.values():
            preflight.refuse_own_source(target.session, published, schemas.servers(published.relay))
        templates = set() if destination is None else find_templates(target.session, admin, names, settings)
        types = AggregateTypes(templates)
        preflight.refuse_own_outbox(target.session, settings, types)
        if isinstance(destination, str) and schemas.tables:
            meant = [name for name, each in schemas.tables.items() if each.generation.table == destination]
            refuse_changes(min(meant or schemas.tables), alone=bool(meant))

        offsets = Offsets(target, settings.group)
        applier: Applier
        if destination is None:
            applier = MirrorApplier(target, offsets, schemas)
        else:
            schemas.close()
            applier = (
                Projection(target, destination, types)
                if isinstance(destination, str)
                else HandlerApplier(target, destination, types)
            )
        client_id = preflight.member_id(ensure_state(target.session), applier.description)
        preflight.require_same_applier(offsets, settings, applier.description)
        store_templates(target.session, settings.group, templates)
        applier.start()

        dead_letter_topic = DeadLetterTopic(cluster, settings.group, settings.dead_letter_topic_name)
        exits.callback(dead_letter_topic.close)
        writer = BatchWriter(target, offsets, applier, dead_letter_topic, settings, activity)
        followed = schemas if destination is None else None
        Loop(admin, settings, writer, followed, client_id, activity, shutdown).run()
