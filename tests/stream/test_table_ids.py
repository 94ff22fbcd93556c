"""MySQL gives a table a new id when it reopens it. No row is lost between the handlers of its maps."""

from relay.outbox.migrate import migrate
from tests.stream.support import created, insert
from tests.support.advice import paste_sql


def test_events_after_a_late_commit_with_the_old_id_are_routed(capture, name):
    db, route = capture.db, ("--outbox-table", "outbox")
    migrate(db.engine)
    capture.drain(*route)
    event = f"INSERT INTO outbox (aggregate_type, aggregate_id, event_type) VALUES ('{name}', '%d', 'Paid')"
    late = db.connect(autocommit=False)

    late.query(event % 2)
    db.execute_all("FLUSH TABLES outbox", event % 1)
    late.commit()
    db.execute_all(event % 3, event % 4)
    capture.drain(*route)

    assert [each.key for each in capture.topics.read(f"outbox.event.{name}")] == [b"1", b"2", b"3", b"4"]


def test_rows_before_a_map_that_cannot_be_used_are_published(make_capture, own_mysql):
    capture = make_capture(own_mysql())
    capture.drain()
    capture.db.execute_all(insert(1), "SET GLOBAL binlog_row_metadata = MINIMAL", insert(2))
    paste_sql(capture.db, capture.stops())

    message = capture.stops()
    assert "without column names" in message
    assert capture.changes() == created(1)

    paste_sql(capture.db, message)
    capture.skip_as_told(message)
    capture.drain()
    assert capture.changes() == [("c", 1), ("r", 1), ("r", 2)]
