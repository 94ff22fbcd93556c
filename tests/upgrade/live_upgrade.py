"""What `make test-upgrade` runs. It needs the git history, so the file's name keeps it out of the suites."""

import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from scripts import release
from scripts.servers.process import RELAY
from tests.support.waiting import wait_until
from tests.upgrade.deployment import by_aggregate

AGGREGATES = "abcdefg"
OLD_ROWS = 500


class Workload:
    """Step n enqueues one event, inserts order n, updates the order before it, and may delete an old one."""

    def __init__(self, events, changes):
        self._events, self._changes = events, changes
        self.labels = []
        self.changes = [(-n, "r") for n in range(OLD_ROWS)]
        changes.shop.execute_all(
            "CREATE TABLE orders (id INT PRIMARY KEY, total DECIMAL(8, 2), details JSON)",
            "CREATE TABLE customers (code VARCHAR(20) PRIMARY KEY, password VARCHAR(20))",
        )
        changes.shop.execute_many("INSERT INTO orders (id) VALUES (%s)", [[-n] for n in range(OLD_ROWS)])

    @contextmanager
    def running(self):
        done = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            self._writer = pool.submit(self._write, done)
            try:
                yield
            finally:
                done.set()
            self._writer.result()

    def wait_for_flow(self):
        """Waits until a step that is yet to come has reached all three sinks."""
        step = len(self.labels) + 10
        views, mirror = self._events.views, self._changes.mirror

        def has_arrived():
            if self._writer.done():
                self._writer.result()
            return (
                views.query("SELECT 1 FROM journal WHERE SUBSTR(label, 2) >= %s", [step])
                and views.query("SHOW TABLES LIKE 'latest'")
                and any(int(label[1:]) >= step for label in self._events.latest())
                and mirror.query("SHOW TABLES LIKE 'orders'")
                and mirror.query("SELECT 1 FROM orders WHERE id >= %s", [step])
            )

        wait_until(has_arrived, f"step {step} in every sink", interval=0.2)

    def _write(self, done):
        app, shop = self._events.app.connect(), self._changes.shop.connect().cursor()
        while not done.wait(0.02):
            step = len(self.labels) + 1
            label = f"{AGGREGATES[step % len(AGGREGATES)]}{step}"
            self._events.insert(label, app)
            shop.execute("INSERT INTO orders VALUES (%s, 1.5, %s)", [step, json.dumps({"step": step})])
            shop.execute("UPDATE orders SET total = %s WHERE id = %s", [step, step - 1])
            shop.execute("INSERT INTO customers VALUES (%s, 'hunter2')", [label])
            self.changes += [(step, "c"), (step - 1, "u")]
            if step % 5 == 0:
                shop.execute("DELETE FROM orders WHERE id = %s", [step - 3])
                self.changes.append((step - 3, "d"))
            self.labels.append(label)


@pytest.mark.timeout(900)
def test_live_upgrade_loses_and_doubles_nothing(events, changes):
    events.program = changes.program = release.install(release.FIRST_RELEASE)
    events.install()
    workload = Workload(events, changes)
    # The snapshot ends before the writes begin, so that every record is known in advance.
    changes.drain(changes.cdc)
    relays = [(events, events.outbox), (changes, changes.cdc)]
    sinks = [(events, events.table_sink), (events, events.handler_sink), (changes, changes.sink)]
    names = [f"outbox-{events.app.name}", changes.relay_name, f"sink-{changes.mirror.name}"]

    def start(services):
        return [pipeline.start(*command) for pipeline, command in services]

    def stop(processes):
        assert [process.stop().code for process in processes] == [0] * len(processes)

    def wait_for_standbys():
        def are_ready():
            status = events.run("status", "--json", *names).json()
            found = [each for each in status["relays"] if each["kind"] != "sink"]
            return status["healthy"] and [len(each["standbys"]) for each in found] == [1, 1]

        wait_until(are_ready, "healthy relays with a standby each", interval=0.5)

    with workload.running():
        old_leaders, old_sinks = start(relays), start(sinks)
        workload.wait_for_flow()
        old_standbys = start(relays)
        wait_for_standbys()

        # 1. Status and the sinks. For a while, each group has members of both releases.
        events.program = changes.program = RELAY
        wait_for_standbys()
        new_sinks = start(sinks)
        # A mirror has one writer, so its new member waits for the old one to leave.
        for sink, role in zip(new_sinks, ["applying", "applying", "standing by"], strict=True):
            sink.wait_for_log(role)
        workload.wait_for_flow()
        stop(old_sinks)
        workload.wait_for_flow()

        # 2. The outbox's tables.
        events.ok("migrate", "--db", events.app.url)
        workload.wait_for_flow()

        # 3. The relays, standbys first.
        stop(old_standbys)
        new_relays = start(relays)
        wait_for_standbys()
        stop(old_leaders)
        workload.wait_for_flow()

    stop(new_relays + new_sinks)
    for services in (relays, sinks):
        events.drain(*(command for _, command in services))

    expected = by_aggregate(workload.labels)
    assert events.labels(events.topic) == expected
    assert events.journal() == expected
    assert events.latest() == list({label[0]: label for label in expected}.values())
    assert Counter(changes.changes("orders")) == Counter(workload.changes)
    # Its key holds text, so the new relay has taken a snapshot of it.
    customers = changes.changes("customers")
    assert [each for each in customers if each[1] != "r"] == sorted((label, "c") for label in workload.labels)
    first = workload.labels[0]
    assert customers.count((first, "r")) == 1
    assert changes.mirror.column("SELECT code FROM customers WHERE code = %s", [first.upper()]) == [first]
    changes.assert_mirrored("orders")
    changes.assert_mirrored("customers", "code")
    changes.ok(*changes.verify)
