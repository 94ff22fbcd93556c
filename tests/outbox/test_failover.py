import pytest

from relay.mysql.database import Database
from relay.poller.gaps import GapProver, OutboxProbe
from relay.poller.preflight import NotPrimary, connect_to_primary
from tests.support.advice import paste, paste_sql
from tests.support.outbox import Outbox, texts


def test_failover_to_a_replica_that_lagged(own_mysql, make_db, kafka, topics, relay):
    old, new = own_mysql(), own_mysql()
    new.follow(old)
    outbox = Outbox(make_db(server=old), kafka.bootstrap, topics, relay)
    running = outbox.start()
    outbox.insert(1, 2)
    outbox.wait_for(2)
    new.catch_up(old)
    new.promote()
    outbox.insert(3, 4)
    outbox.wait_for(4)

    old.query("SET GLOBAL read_only = ON")
    running.wait_for_log("is read-only")
    assert running.stop().code == 0
    outbox.url = outbox.url.replace(f":{old.port}/", f":{new.port}/")
    with new.connect(outbox.db.name) as connection:
        outbox.insert(5, 6, 7, connection=connection)

    message = outbox.stops()
    assert "a replica that lagged" in message
    paste(relay, message, "resume")
    outbox.drain()
    assert outbox.published_keys() == texts(range(1, 8))


def test_unusual_server_defaults_change_nothing(own_mysql, make_db, kafka, topics, relay):
    mysql = own_mysql(options={"max_allowed_packet": "1048576"})
    outbox = Outbox(make_db(server=mysql), kafka.bootstrap, topics, relay)
    for key in range(30):
        outbox.insert(key, payload=bytes(300_000))
    outbox.db.execute(
        "SET GLOBAL sql_safe_updates = ON, completion_type = 'CHAIN', sql_select_limit = 3,"
        " max_join_size = 5, autocommit = OFF, transaction_isolation = 'READ-UNCOMMITTED'"
    )

    outbox.drain("--retention", "0")

    assert outbox.published_keys() == texts(range(30))
    assert outbox.ids() == [30]
    outbox.db.execute(
        "SET GLOBAL sql_safe_updates = OFF, sql_select_limit = DEFAULT, max_join_size = DEFAULT"
    )


@pytest.mark.parametrize("version", ["8.4", *(pytest.param(v, marks=pytest.mark.slow) for v in ("8.0", "9"))])
def test_writable_replica_is_refused_without_a_replication_grant(
    own_mysql, make_db, kafka, topics, relay, version
):
    primary, replica = own_mysql(version=version), own_mysql(version=version)
    replica.follow(primary)
    replica.query("SET GLOBAL read_only = OFF")
    outbox = Outbox(make_db(server=primary), kafka.bootstrap, topics, relay)
    outbox.insert(1)
    replica.catch_up(primary)
    outbox.url = outbox.url.replace(f":{primary.port}/", f":{replica.port}/")

    assert "is a replica" in outbox.stops()

    replica.promote()
    with connect_to_primary(Database.from_url(outbox.url)) as session:
        replica.follow(primary)
        replica.query("SET GLOBAL read_only = OFF")
        primary.query(f"CREATE TABLE {outbox.db.name}.applied (id INT)")
        replica.catch_up(primary)
        with pytest.raises(NotPrimary):
            GapProver(OutboxProbe(session)).open_gaps([(2, 2)], 3)

    replica.query("STOP REPLICA")
    replica.query(
        "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %s FOR CHANNEL 'b'",
        [primary.port],
    )
    replica.query(outbox.stops().partition("run: ")[2])
    outbox.drain()
    assert outbox.published_keys() == ["1"]


@pytest.mark.parametrize("version", ["8.4", *(pytest.param(v, marks=pytest.mark.slow) for v in ("8.0", "9"))])
@pytest.mark.slow
def test_writable_replica_is_refused_whatever_its_source_calls_the_binlog(
    own_mysql, make_db, kafka, topics, relay, version
):
    primary, replica = own_mysql(version=version, options={"log_bin": "db1-bin"}), own_mysql(version=version)
    replica.follow(primary)
    replica.query("SET GLOBAL read_only = OFF")
    outbox = Outbox(make_db(server=primary), kafka.bootstrap, topics, relay)
    outbox.insert(1)
    replica.catch_up(primary)
    outbox.url = outbox.url.replace(f":{primary.port}/", f":{replica.port}/")

    paste_sql(outbox.db, outbox.refusal())
    replica.catch_up(primary)
    assert "is a replica" in outbox.refusal()

    replica.query("STOP REPLICA")
    outbox.drain()
    assert outbox.published_keys() == ["1"]
