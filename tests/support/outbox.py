"""An outbox, its topic and its relay, as one test needs them."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from relay.outbox.migrate import migrate
from relay.poller.preflight import GRANTS
from tests.support.commands import Service
from tests.support.topics import headers
from tests.support.waiting import wait_until

INSERT = (
    "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload) VALUES (%s, %s, 'Happened', %s)"
)


class Outbox(Service):
    """The relay runs with the least grants that the manual lists."""

    def __init__(self, db, brokers, topics, relay, **migrate_options):
        migrate(db.engine, **migrate_options)
        self.db = db
        self.brokers = brokers
        self.topics = topics
        self.relay = relay
        self.kind = db.name
        self.topic = f"outbox.event.{db.name}"
        self.position_topic = f"relay.outbox-{db.name}.position"
        self.grant()

    def grant(self, *more):
        self.url = self.db.user(*(f"{what} ON {table}" for table, what in GRANTS.items()), *more)

    def command(self, name, *options):
        return (name, "--db", self.url, "--brokers", self.brokers, *options)

    def arguments(self, *options):
        return self.command("outbox", *options)

    def stops(self, *options):
        """Unlike `refusal`, it does not drain."""
        return self.relay.run(*self.arguments(*options)).last_words(1)

    def insert(self, *keys, payload=b"{}", connection=None):
        rows = [(self.kind, str(key), payload) for key in keys]
        if connection is None:
            self.db.execute_many(INSERT, rows)
        else:
            connection.cursor().executemany(INSERT, rows)

    def begin(self):
        return self.db.connect(autocommit=False)

    def ids(self):
        return self.db.column("SELECT id FROM outbox ORDER BY id")

    def published_keys(self):
        return [record.key.decode() for record in self.topics.read(self.topic)]

    def event_ids(self):
        return [headers(record)["id"].decode() for record in self.topics.read(self.topic)]

    def wait_for(self, count):
        return self.topics.wait_for(self.topic, count)

    def wait_until_only(self, ids):
        wait_until(lambda: self.ids() == ids, f"only the rows {ids} to be left")

    def position(self):
        return json.loads(self.topics.read(self.position_topic)[-1].value)["position"]


@contextmanager
def blocked_insert(outbox, waiter=None):
    """Holds an INSERT that has id 2 and no row, with ids 1 and 3 committed."""
    outbox.insert("first")
    locker, gap_holder, waiter = outbox.begin(), outbox.begin(), waiter or outbox.db.connect()
    locker.cursor().execute("SELECT id FROM outbox WHERE id > 1 FOR UPDATE")
    with ThreadPoolExecutor() as pool:
        inserted = pool.submit(outbox.insert, "blocked", connection=waiter)
        outbox.db.wait_for_lock_wait()
        outbox.insert("third", connection=locker)
        gap_holder.cursor().execute("SELECT id FROM outbox WHERE id = 2 FOR SHARE")
        locker.commit()
        try:
            yield
        finally:
            gap_holder.rollback()
        inserted.result()


def texts(numbers):
    return [str(number) for number in numbers]
