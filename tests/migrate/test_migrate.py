import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from relay.core.errors import Retry, Stop
from relay.outbox import migrate, names, table
from tests.migrate.support import INSERT, definitions


def test_migrations_equal_the_tables_definition(make_db):
    migrated, defined = make_db("migrated"), make_db("defined")

    migrate.migrate(migrated.engine)
    table.metadata.create_all(defined.engine)

    assert set(definitions(migrated)) == names.TABLE_NAMES
    assert definitions(migrated) == definitions(defined)
    assert migrated.column("SELECT * FROM outbox_version") == [names.SCHEMA_VERSION]
    assert migrated.query("SELECT * FROM outbox_owner") == []


def test_repeat_changes_nothing_and_does_not_wait_for_the_application(db):
    db.execute_all("CREATE TABLE alembic_version (v TEXT)", "INSERT INTO alembic_version VALUES ('theirs')")
    assert migrate.migrate(db.engine, max_event_bytes=5000).action == "created"
    before = definitions(db)

    with db.engine.begin() as application:
        application.exec_driver_sql(INSERT, ("x",))
        outcome = migrate.migrate(db.engine)

    assert outcome == migrate.MigrationResult("unchanged", names.SCHEMA_VERSION, 5000, limit_changed=False)
    assert definitions(db) == before
    assert db.column("SELECT payload FROM outbox") == [b"x"]
    assert db.column("SELECT v FROM alembic_version") == ["theirs"]


def test_limit_is_lowered_without_a_copy_and_keeps_larger_events(db):
    migrate.migrate(db.engine)
    db.execute(INSERT, ("x" * 9000,))
    identity = "SELECT table_id FROM information_schema.innodb_tables WHERE name = %s", (f"{db.name}/outbox",)
    before = db.scalar(*identity)

    assert migrate.migrate(db.engine, max_event_bytes=2000).limit_changed

    assert db.scalar(*identity) == before
    with pytest.raises(Exception, match="outbox_size_limit"):
        db.execute(INSERT, ("x" * 9000,))
    assert db.column("SELECT LENGTH(payload) FROM outbox") == [9000]


def test_change_gives_way_to_an_open_transaction(db):
    migrate.migrate(db.engine)
    with db.engine.begin() as application:
        application.exec_driver_sql(INSERT, ("x",))
        with pytest.raises(Retry, match="open transaction"):
            migrate.migrate(db.engine, max_event_bytes=2000)

    assert migrate.migrate(db.engine).max_event_bytes == names.DEFAULT_MAX_EVENT_BYTES


def test_of_simultaneous_runs_one_creates_and_all_succeed(db):
    start = threading.Barrier(4)

    def run(_):
        start.wait()
        return migrate.migrate(db.engine).action

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(run, range(4))) == ["created", "unchanged", "unchanged", "unchanged"]
    assert db.column("SELECT * FROM outbox_version") == [names.SCHEMA_VERSION]


def test_threads_may_migrate_different_databases_at_once(make_db):
    databases = {limit: make_db(str(limit)) for limit in (2000, 3000, 4000)}

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: migrate.migrate(databases[n].engine, max_event_bytes=n), databases))

    for limit, db in databases.items():
        assert migrate.migrate(db.engine) == migrate.MigrationResult(
            "unchanged", names.SCHEMA_VERSION, limit, False
        )


def test_run_that_was_cut_short_is_finished(db):
    db.execute(migrate.statements()[0])

    migrate.migrate(db.engine)

    assert set(definitions(db)) == names.TABLE_NAMES


def test_dropped_table_comes_back(db):
    migrate.migrate(db.engine)
    whole = definitions(db)
    db.execute("DROP TABLE outbox_set_aside")

    assert migrate.migrate(db.engine).action == "upgraded"

    assert definitions(db) == whole


def test_newer_tables_are_refused(db):
    migrate.migrate(db.engine)
    db.execute("UPDATE outbox_version SET version_num = '9999'")

    with pytest.raises(Stop, match=r"version 9999.*Upgrade outbox-relay"):
        migrate.migrate(db.engine)


def test_other_databases_are_refused():
    with pytest.raises(Stop, match=r"sqlite.*Use MySQL"):
        migrate.migrate(sa.create_engine("sqlite://"))
