"""The Performance Schema can leave a lock out of its list, and then the list proves nothing."""

import pytest

from relay.cdc.snapshot.commits import await_commits
from relay.core.errors import Stop
from relay.mysql.database import Database
from relay.poller.gaps import GapProver, OutboxProbe
from tests.support.outbox import Outbox, blocked_insert
from tests.support.waiting import wait_until

WITHOUT_GTIDS = {"gtid_mode": "OFF"}
SWITCHES = [
    "UPDATE performance_schema.setup_instruments SET enabled = %s WHERE name = 'wait/lock/metadata/sql/mdl'",
    "UPDATE performance_schema.setup_consumers SET enabled = %s WHERE name = 'global_instrumentation'",
]


@pytest.fixture
def make_outbox(make_db, kafka, topics, relay):
    def make(server, suffix=""):
        outbox = Outbox(make_db(suffix, server=server), kafka.bootstrap, topics, relay)
        outbox.grant("SELECT ON performance_schema.metadata_locks")
        return outbox

    return make


def is_recorded(connection):
    with connection.cursor() as cursor:
        return cursor.execute(
            "SELECT 1 FROM performance_schema.threads WHERE processlist_id = CONNECTION_ID()"
        )


def test_insert_of_a_thread_that_is_not_recorded_is_published(own_mysql, make_outbox):
    outbox = make_outbox(own_mysql(options={"performance_schema_max_thread_instances": 60, **WITHOUT_GTIDS}))
    crowd = []
    while is_recorded(waiter := outbox.db.connect()):
        crowd.append(waiter)
    for connection in crowd:
        connection.close()
    wait_until(lambda: is_recorded(outbox.db.connect()), "room for the relay's threads")
    # Its lock is listed, so the list is no shorter than the number of statements that use the table.
    outbox.begin().cursor().execute("SELECT 1 FROM outbox")

    with blocked_insert(outbox, waiter):
        outbox.drain()
    outbox.drain()

    assert outbox.published_keys() == ["first", "third", "blocked"]
    with (
        Database.from_url(outbox.url).connect() as session,
        pytest.raises(Stop, match="performance_schema_max_thread_instances"),
    ):
        await_commits(session, {}, 1)


def test_gap_stays_open_for_an_insert_that_began_while_recording_was_off(own_mysql, make_outbox):
    mysql = own_mysql(options=WITHOUT_GTIDS)
    for number, switch in enumerate(SWITCHES):
        outbox = make_outbox(mysql, str(number))
        # This lock stays in the list when recording ends.
        reader = outbox.begin()
        reader.cursor().execute("SELECT 1 FROM outbox")
        mysql.query(switch, ["NO"])

        with Database.from_url(outbox.url).connect() as session:
            prover = GapProver(OutboxProbe(session))
            with blocked_insert(outbox):
                assert prover.open_gaps([(2, 2)], 3) == [(2, 2)]
                with pytest.raises(Stop, match="UPDATE performance_schema"):
                    await_commits(session, {}, 1)

                mysql.query(switch, ["YES"])
                assert prover.open_gaps([(2, 2)], 3) == [(2, 2)]
                reader.rollback()
                assert GapProver(OutboxProbe(session)).open_gaps([(2, 2)], 3) == [(2, 2)]
