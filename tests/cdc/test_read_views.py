"""What following cascades asks of the source."""

from contextlib import closing

import pytest

from relay.cdc.cascades import views as views_module
from relay.cdc.cascades.foreign_keys import ForeignKeys
from relay.cdc.cascades.views import MOST_VIEWS, Doubt, ReadViews, end_place
from relay.cdc.ddl.effects import table_effects
from relay.cdc.ddl.tokens import tokenize
from relay.cdc.selection import Selection
from relay.cdc.settings import CaptureSettings
from relay.mysql import catalog
from relay.mysql.database import Database
from tests.support.waiting import wait_until

CHILD = "CREATE TABLE child (p INT, CONSTRAINT up FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE)"


@pytest.fixture
def session(db):
    db.execute_all("CREATE TABLE parent (id INT PRIMARY KEY)", CHILD)
    with Database.from_url(db.url).connect() as session:
        yield session


def connections(db, url):
    query = "SELECT COUNT(*) FROM performance_schema.threads WHERE processlist_user = %s"
    return db.scalar(query, [Database.from_url(url).user])


def test_views_are_few_block_no_ddl_and_end_although_the_relay_hangs(db, session, monkeypatch):
    monkeypatch.setattr(views_module, "MAX_AGE_SECONDS", 6)
    url = db.user("REPLICATION CLIENT ON *.*", "SELECT ON parent")
    with closing(ReadViews(Database.from_url(url), lambda: None)) as views:
        for number in range(MOST_VIEWS + 3):
            db.execute("INSERT INTO parent VALUES (%s)", [number])
            views.renew()
        assert connections(db, url) == MOST_VIEWS

        with views.borrowed(session.value("SELECT @@server_uuid"), end_place(session)) as view:
            rows = view.select("SELECT id FROM parent")
            assert next(rows) == (0,)
            # The relay has not even taken the rest of its answer.
            db.execute_all("SET lock_wait_timeout = 2", "ALTER TABLE parent ADD more INT")
            assert len(list(rows)) < MOST_VIEWS + 2

            wait_until(lambda: not connections(db, url), "the server to end the views")
            with pytest.raises(Doubt):
                list(view.select("SELECT 1"))


def test_room_for_a_view_after_ddl_is_not_made_by_ending_the_one_in_use(db, session):
    server = session.value("SELECT @@server_uuid")
    with closing(ReadViews(Database.from_url(db.url), lambda: None)) as views:

        def is_full():
            db.execute("INSERT INTO child VALUES (NULL)")
            views.renew()
            return len(views._views) == MOST_VIEWS

        wait_until(is_full, "all the views")
        place = end_place(session)
        history_from = views.oldest_needed(server, place)
        db.execute("ALTER TABLE child COMMENT 'altered'")

        views.renew(since=end_place(session), stream_at=place)

        with views.borrowed(server, place) as view:
            assert view.low == history_from


@pytest.mark.parametrize(
    ("statement", "is_read"),
    [
        ("ALTER TABLE child ADD COLUMN more INT", False),
        ("CREATE TABLE other (id INT)", False),
        ("ALTER TABLE child DROP FOREIGN KEY up", True),
        ("RENAME TABLE parent TO former", True),
    ],
)
def test_ddl_reads_only_the_keys_that_it_may_have_changed(db, session, monkeypatch, statement, is_read):
    selection = Selection(db.name)
    keys = ForeignKeys(session, selection, selection.captures)
    keys.load_all()
    asked, read = [], catalog.foreign_keys
    monkeypatch.setattr(catalog, "foreign_keys", lambda *given: asked.append(given[2]) or read(*given))

    db.execute(statement)
    tokens = tokenize(statement)
    effects = table_effects(tokens, db.name, selection, set())
    keys.follow_ddl(keys.loaded_at, tokens, effects, keys.databases_to_load(tokens, effects))
    keys.expire(end_place(session))

    assert asked == [db.name] * is_read
    parents = [] if "DROP" in statement else ["former" if "RENAME" in statement else "parent"]
    assert [key.parent[1] for key in keys.cascades.keys] == parents


def test_default_agrees_with_a_leader_that_takes_snapshots_for_cascades():
    assert CaptureSettings(Selection("shop")).shared()["cascades"] == "snapshot"
