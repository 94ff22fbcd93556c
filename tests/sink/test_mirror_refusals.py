"""What a mirror cannot keep equal stops it, with the way on."""

import pytest

from tests.sink.pipelines import user_tables
from tests.support.advice import paste, paste_sql
from tests.support.waiting import wait_until


def fill(db):
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9))", "INSERT INTO t VALUES (1, 'a'), (2, 'b')"
    )


def test_sink_does_not_write_into_its_source(mirror, db):
    fill(db)
    mirror.capture()
    mirror.url = db.url

    assert "comes from" in mirror.refusal()
    assert "comes from" in mirror.refusal("--table", "latest")
    assert db.column("SHOW TABLES") == ["t"]
    mirror.url = mirror.target.url
    mirror.drain()
    mirror.assert_equal()


def test_other_formats_are_refused(mirror, db, target):
    fill(db)
    mirror.capture("--format", "debezium")

    assert "format debezium" in mirror.refusal()
    assert user_tables(target) == []


def test_outbox_events_are_not_taken_for_changes(sink):
    sink.send(("a", "{}"))

    message = sink.refusal()

    assert "--table or --handler" in message
    assert sink.offsets() == [0]
    paste(sink.relay, message, "sink")
    assert sink.target.column("SELECT aggregate_id FROM latest_events") == ["a"]


def test_table_option_is_not_taken_for_a_choice_of_mirrors(mirror, db, target):
    fill(db)
    db.execute("CREATE TABLE other LIKE t")
    mirror.capture()

    message = mirror.refusal("--table", "t")

    assert "choose them with --topic" in message
    assert target.column("SHOW TABLES") == []
    paste(mirror.relay, message, "sink")
    assert user_tables(target) == ["t"]
    assert target.query("SELECT * FROM t") == db.query("SELECT * FROM t")


def test_table_option_refuses_changes_that_begin_after_its_start(mirror, db, target):
    running = mirror.start("--table", "t")
    wait_until(lambda: user_tables(target))
    fill(db)

    mirror.capture()

    assert "choose them with --topic" in running.wait(60).last_words(2)
    assert target.query("SELECT * FROM t") == []


def test_deleted_schema_topic_stops_a_new_sink_until_a_new_snapshot(mirror, db, topics, name):
    fill(db)
    mirror.capture()
    topics.delete(f"relay.{name}.schema")

    mirror.resnapshot_as_told(mirror.refusal())


def test_two_source_tables_of_one_name_are_refused(mirror, db, make_db):
    other = make_db("other")
    fill(db)
    fill(other)
    mirror.capture("--table", f"{db.name}.t", "--table", f"{other.name}.t")

    assert "would both be mirrored as t" in mirror.refusal("--topic", f"cdc.{other.name}.*")
    mirror.drain()
    mirror.assert_equal()


def test_second_group_does_not_share_a_mirror(mirror, db, name):
    fill(db)
    mirror.sync()

    message = mirror.refusal("--group", f"other-{name}")

    assert f"--group {mirror.group}" in message
    paste(mirror.relay, message, "sink")


def test_users_table_is_refused_for_all_that_could_hit_another_row(mirror, db, target):
    db.execute("CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, v INT)")
    mirror.capture()
    target.execute_all(
        "CREATE TABLE other (id INT PRIMARY KEY)",
        "CREATE TABLE t (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v INT, UNIQUE KEY one_v (v), "
        "CONSTRAINT to_other FOREIGN KEY (v) REFERENCES other (id))",
        "CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET NEW.v = 1",
    )

    message = mirror.refusal()

    for fault in (
        "unique key one_v",
        "foreign key to_other",
        "trigger stamp",
        "id that does not compare bytes",
    ):
        assert fault in message
    paste_sql(db, message)
    mirror.drain()
    assert user_tables(target) == ["other", "t", "t_before"]


def test_users_table_with_rows_that_no_snapshot_would_remove_is_refused(mirror, db, target):
    fill(db)
    fill(target)
    db.execute("DELETE FROM t WHERE id = 1")
    mirror.capture()

    paste_sql(db, mirror.refusal())
    mirror.drain()

    assert target.column("SELECT id FROM t") == [2]
    assert target.column("SELECT id FROM t_before") == [1, 2]


def test_users_table_is_filled_but_never_altered_or_swapped(mirror, db, target):
    fill(db)
    target.execute("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9))")
    mirror.sync()
    mirror.assert_equal()

    db.execute("ALTER TABLE t ADD five INT DEFAULT 5")
    mirror.capture()
    paste_sql(db, mirror.refusal())
    mirror.drain()
    mirror.assert_equal()

    db.execute_all("TRUNCATE t", "INSERT INTO t VALUES (3, 'c', 6)")
    mirror.capture()
    assert "never replaces a table" in mirror.refusal()
    assert target.column("SELECT id FROM t") == [1, 2]
    target.execute("TRUNCATE t")
    mirror.drain()
    mirror.assert_equal()


def test_error_of_the_whole_table_stops_the_sink_without_letters(mirror, db, target):
    fill(db)
    mirror.sync()
    target.execute("ALTER TABLE t ADD required INT NOT NULL")
    db.execute("INSERT INTO t VALUES (3, 'c')")
    mirror.capture()

    assert "'required' doesn't have a default" in mirror.refusal()
    assert mirror.letters() == []
    target.execute("ALTER TABLE t DROP required")
    mirror.drain()
    mirror.assert_equal()


@pytest.mark.slow
def test_generation_that_needs_a_snapshot_it_never_gets_stops_the_sink(mirror, db, target):
    fill(db)
    mirror.capture("--snapshot", "never")
    db.execute("INSERT INTO t VALUES (3, 'c')")
    mirror.capture("--snapshot", "never")
    mirror.drain()
    assert target.column("SELECT id FROM t") == [3]
    db.execute_all("ALTER TABLE t MODIFY v CHAR(5)", "INSERT INTO t VALUES (4, 'd')")
    mirror.capture("--snapshot", "never")

    paste(mirror.relay, mirror.refusal(), "resnapshot")
    mirror.capture("--snapshot", "never")
    mirror.drain()

    mirror.assert_equal()


def test_deleted_records_stop_the_mirror_until_a_new_snapshot(mirror, db):
    fill(db)
    mirror.capture("--partitions", "1")
    mirror.drain()
    db.execute("DELETE FROM t WHERE id = 1")
    mirror.capture()
    mirror.delete_records(mirror.topic("t"), -1)
    offsets = mirror.offsets()

    message = mirror.refusal()

    assert f"--name {mirror.name} --table {db.name}.t" in message
    assert mirror.offsets() == offsets
    mirror.resnapshot_as_told(message)


def test_expired_snapshot_stops_a_new_sink(mirror, db, target):
    fill(db)
    mirror.capture("--partitions", "1")
    mirror.delete_records(mirror.topic("t"), 1)

    message = mirror.refusal()

    assert user_tables(target) == []
    mirror.resnapshot_as_told(message)


@pytest.mark.slow
def test_records_that_expire_after_they_were_applied_stop_nothing(mirror, db):
    fill(db)
    mirror.capture("--partitions", "1")
    mirror.drain()
    mirror.delete_records(mirror.topic("t"), -1)
    db.execute("DELETE FROM t WHERE id = 1")

    mirror.sync()

    mirror.assert_equal()


def test_recreated_topic_stops_the_mirror_until_its_new_generation(mirror, db, topics):
    fill(db)
    mirror.sync()
    topics.delete(mirror.topic("t"))
    topics.create(mirror.topic("t"), 2)
    db.execute("DELETE FROM t WHERE id = 1")

    message = mirror.refusal()

    assert "deleted and created again" in message
    mirror.resnapshot_as_told(message)


@pytest.mark.slow
def test_record_above_the_targets_packet_limit_names_the_setting(mirror, db, make_db, own_mysql):
    mirror.target = make_db("small", server=own_mysql(options={"max_allowed_packet": "1048576"}))
    mirror.url = mirror.target.url
    db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT)", "INSERT INTO t VALUES (1, REPEAT('x', 2e6))"
    )
    mirror.capture()

    message = mirror.refusal()

    assert "SET PERSIST max_allowed_packet = 2097152" in message
    paste_sql(mirror.target, message)
    mirror.drain()
    assert mirror.target.scalar("SELECT LENGTH(v) FROM t") == 2e6
