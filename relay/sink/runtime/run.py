"""Checks a sink and runs it, and starts it again after an outage."""

import logging
import sys
from contextlib import closing

from relay.core.activity import Activity
from relay.core.checks import enforce
from relay.core.errors import Retry
from relay.core.memory import collect_garbage_rarely
from relay.core.shutdown import Shutdown
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.kafka.preflight import check_cluster
from relay.mysql.database import Database
from relay.mysql.server import require_mysql_8
from relay.sink.dead_letters.topic import DeadLetterTopic
from relay.sink.runtime import discovery
from relay.sink.runtime.assembly import Destination, assembled
from relay.sink.runtime.loop import Loop
from relay.sink.runtime.preflight import OLDEST_MYSQL, check_sink
from relay.sink.runtime.rivals import member_id
from relay.sink.runtime.writer import BatchWriter
from relay.sink.settings import SinkSettings
from relay.sink.state import ensure_state, store_templates
from relay.sink.subscriptions import store_subscription

log = logging.getLogger(__name__)

# After each answer from MySQL, the writer waits this long for the thread that prepares the next batch.
_SWITCH_INTERVAL = 0.0002


def run_sink(
    database: Database,
    cluster: Cluster,
    settings: SinkSettings,
    destination: Destination,
    activity: Activity,
    shutdown: Shutdown,
) -> None:
    sys.setswitchinterval(_SWITCH_INTERVAL)
    collect_garbage_rarely()
    with database.connect() as session:
        require_mysql_8(session, OLDEST_MYSQL)
    check_cluster(cluster, transactions=False)
    # Both servers have answered, so from here on a failure is an outage and not a typo.
    failures = 0
    while not shutdown.requested:
        try:
            _start_and_run(database, cluster, settings, destination, activity, shutdown)
            return
        except Retry as error:
            failures += 1
            shutdown.sleep(settings.backoff.report(error, failures, activity))


def _start_and_run(
    database: Database,
    cluster: Cluster,
    settings: SinkSettings,
    destination: Destination,
    activity: Activity,
    shutdown: Shutdown,
) -> None:
    with Admin(cluster) as admin, assembled(database, admin, settings, destination) as sink:
        if not any(discovery.wanted(name, settings) for name in sink.topic_names):
            log.warning("No topic matches %s yet.", " or ".join(settings.patterns))
        enforce(check_sink(sink))
        target, applier = sink.target, sink.applier
        if destination is not None:
            sink.schemas.close()
        sharing = " sharing tables" if settings.share_tables else ""
        client_id = member_id(ensure_state(target.session), applier.description + sharing)
        store_templates(target.session, settings.group, sink.templates)
        if destination is None:
            store_subscription(target.session, settings)
        applier.start()
        with closing(DeadLetterTopic(cluster, settings.group, settings.dead_letter_topic_name)) as copies:
            writer = BatchWriter(target, sink.offsets, applier, copies, settings, activity)
            followed = sink.schemas if destination is None else None
            Loop(admin, settings, writer, followed, client_id, activity, shutdown).run()
