from contextlib import closing
from io import StringIO

import pytest
from django.core.management import call_command
from django.test import override_settings

from relay import outbox, testing
from relay.core.errors import Stop
from relay.outbox import migrate
from tests.enqueue.apps import DjangoApp, django_mysql
from tests.migrate.support import definitions


@pytest.fixture
def app(db):
    with closing(DjangoApp(django_mysql(db))) as app:
        yield app


def manage(*arguments):
    output = StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def test_django_creates_the_same_tables_and_never_drops_them(db, app, make_db):
    reference = make_db("reference")
    migrate.migrate(reference.engine, max_event_bytes=3000)

    with override_settings(OUTBOX_MAX_EVENT_BYTES=3000):
        assert "CREATE TABLE IF NOT EXISTS outbox (" in manage("sqlmigrate", "relay_outbox", "0001")
        manage("migrate")
    assert "No changes" in manage("makemigrations", "--check", "--dry-run")
    manage("migrate", "relay_outbox", "zero")
    manage("migrate")

    assert definitions(db) == definitions(reference)
    assert migrate.migrate(db.engine).action == "unchanged"


def test_django_does_not_take_another_table_for_the_outbox(db, app):
    db.execute("CREATE TABLE outbox (id INT PRIMARY KEY, aggregatetype TEXT)")

    with pytest.raises(Stop, match="no column `event_id`"):
        manage("migrate")


def test_django_migrates_a_sqlite_test_database(tmp_path):
    with closing(DjangoApp({"ENGINE": "django.db.backends.sqlite3", "NAME": tmp_path / "test.db"})) as app:
        manage("migrate")
        app.begin()
        app.call(outbox.enqueue, "order", 1, "Paid", {})
        app.commit()

        app.call(testing.assert_enqueued, "Paid")
