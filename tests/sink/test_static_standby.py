"""A static member that comes back gets its old share from the broker, whatever it subscribes to now."""

from contextlib import closing

from confluent_kafka import Consumer

from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.kafka.group_admin import group_members
from tests.support.waiting import wait_until


def test_standby_gives_up_an_old_share_that_would_keep_every_member_from_writing(mirror, db, kafka, name):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    mirror.capture()
    topic, options = f"cdc.{db.name}.t", ("--group", name, "--session-timeout", "60s", "--instance-id")
    mirror.start(*options, "writer").wait_for_log("applying")

    with Admin(Cluster(kafka.bootstrap)) as admin:

        def is_taken():
            shares = (each.assignment.topic_partitions for each in group_members(admin, name))
            return any(each.topic == topic for share in shares for each in share)

        # As a member that joined before it had seen the schema topic.
        [writer] = group_members(admin, name)
        settings = {
            "bootstrap.servers": kafka.bootstrap,
            "client.id": writer.client_id,
            "group.id": name,
            "group.instance.id": "standby",
            "partition.assignment.strategy": "cooperative-sticky",
            "session.timeout.ms": 120_000,
        }
        with closing(Consumer(settings)) as earlier:
            earlier.subscribe([topic])
            wait_until(lambda: (earlier.poll(0.1), earlier.assignment())[1], "its share")
        assert is_taken()

        mirror.start(*options, "standby").wait_for_log("standing by")

        wait_until(lambda: not is_taken(), "the old share to be given up", timeout=25)
