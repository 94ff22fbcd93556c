"""The sink's DDL keeps neither readers nor other tables waiting, and a start needs none."""

from urllib.parse import urlsplit

import pytest

from relay.mysql.database import Database
from relay.sink.errors import Parked
from relay.sink.mirror import alterations
from relay.sink.target import TargetConnection
from tests.support.advice import paste_sql
from tests.support.waiting import wait_until


@pytest.fixture
def connection(target):
    found = TargetConnection(Database.from_url(target.user(f"ALL ON {target.name}.*")))
    yield found
    found.disconnect()


def test_ddl_gives_way_to_a_report_and_prints_the_grants_that_name_it(target, connection, monkeypatch):
    monkeypatch.setattr(alterations, "PAUSE_AFTER_GIVING_WAY", 0)
    target.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    report = target.connect(autocommit=False)
    report.cursor().execute("SELECT * FROM t")
    # Only giving way can end the wait now.
    connection.session.execute("SET lock_wait_timeout = 600")

    def alter():
        alterations.Alterations(connection, waits=False).run_here("topic", "t", "ALTER TABLE t ADD n INT")

    with pytest.raises(Parked) as unnamed:
        alter()
    paste_sql(target, unnamed.value.cause)
    with pytest.raises(Parked, match=f"connection {report.thread_id()} ") as named:
        alter()
    paste_sql(target, named.value.cause)
    alter()

    assert target.query("SELECT n FROM t") == []


def test_long_ddl_parks_its_table_and_goes_on(target, connection, monkeypatch):
    monkeypatch.setattr(alterations, "LONGEST_WAIT", 0.01)
    running = alterations.Alterations(connection, waits=False)
    target.execute("DO GET_LOCK(DATABASE(), 0)")

    with pytest.raises(Parked, match="t is being altered"):
        running.run("topic", "t", "CREATE TABLE t SELECT GET_LOCK(DATABASE(), 60) AS n")
    running.require_idle("another topic")
    target.execute("DO RELEASE_LOCK(DATABASE())")

    def is_idle():
        try:
            running.require_idle("topic")
        except Parked:
            return False
        return True

    wait_until(is_idle)
    assert target.query("SELECT n FROM t") == [(1,)]


def test_restart_asks_no_question_for_each_table(mirror, db, target):
    def statements_of_a_restart(tables):
        for number in tables:
            db.execute(f"CREATE TABLE t{number} (id INT PRIMARY KEY, a INT DEFAULT 1, KEY (a))")
        mirror.url = target.url
        mirror.capture("--partitions", "1")
        mirror.drain()
        mirror.url = target.user(f"ALL ON {target.name}.*")
        mirror.drain()
        return target.scalar(
            "SELECT SUM(count_star) FROM performance_schema.events_statements_summary_by_user_by_event_name "
            "WHERE user = %s",
            [urlsplit(mirror.url).username],
        )

    with_one = statements_of_a_restart([0])
    with_forty = statements_of_a_restart(range(1, 40))

    assert with_forty < with_one + 30
