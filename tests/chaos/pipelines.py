"""Both pipelines from end to end, with two processes for each step."""

from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pymysql

from tests.chaos.checker import differing_mirrors
from tests.chaos.tables import CAPTURED, DEFINITIONS, NEWEST_PAGES
from tests.support.database import Database
from tests.support.topics import Topics
from tests.support.waiting import wait_until

RECOVERY_TIMEOUT = 240


class Pipelines:
    def __init__(self, servers, relay, name, exits):
        self.servers = servers
        self.relay = relay
        self.name = name
        relay.cwd = Path(__file__).parents[2]
        relay.env = {"RELAY_BROKERS": servers.brokers}
        self.outbox_topic = f"outbox.event.{name}"
        self.accounts_topic = f"cdc.{name}.accounts"
        self.pages_topic = f"cdc.{name}.pages"
        self.mirror = exits.enter_context(closing(Database(servers.target, f"{name}_mirror")))
        self.model = exits.enter_context(closing(Database(servers.target, f"{name}_model")))
        self.model.execute(
            "CREATE TABLE applied (id SERIAL, account INT, version INT, note VARCHAR(200), PRIMARY KEY (id))"
        )
        with closing(Database(servers.primary, name)) as source:
            source.execute_all(*(f"CREATE TABLE {definition}" for definition in DEFINITIONS))
            self.source_url = source.url_through(servers.source_link)
        relay.ok("migrate", "--db", self.source_url)

        tables = [word for table in (*CAPTURED, "pages") for word in ("--table", f"{name}.{table}")]
        mirror, model = (db.url_through(servers.target_link) for db in (self.mirror, self.model))
        self._repair = ("verify", "--source", self.source_url, "--target", mirror, "--table", "stock")
        self._repair += ("--repair", "--wait", "2s")
        self._repairs = []
        self.is_damaged = False
        steps = {
            "outbox": ("outbox", "--db", self.source_url, "--retention", "0"),
            "cdc": ("cdc", "--db", self.source_url, *tables, "--exclude-column", f"{name}.pages.filler"),
            "mirror": ("sink", "--db", mirror, "--topic", f"cdc.{name}.*"),
            "handler": (
                "sink",
                "--db",
                model,
                "--topic",
                self.outbox_topic,
                "--handler",
                "tests.chaos.handler:record",
            ),
        }
        self._commands = {f"{step}-{number}": command for step, command in steps.items() for number in (1, 2)}
        self.processes = {process: relay.start(*command) for process, command in self._commands.items()}
        # Writes begin after the empty snapshot, so that every change of an account has its own record.
        self.wait_for(lambda: not differing_mirrors(self, CAPTURED), "the empty mirrors")
        self.wait_for(lambda: self.mirror.query("SHOW TABLES LIKE 'pages'"), "the empty mirror of pages")

    def restart(self, process):
        self.processes[process] = self.relay.start(*self._commands[process])

    def damage_mirror(self):
        """Leaves a wrong, a missing and an extra row, unless the target has a fault of its own just now."""
        self.is_damaged = True
        with suppress(pymysql.Error), self.servers.target.connect(self.mirror.name) as connection:
            connection.query("INSERT INTO stock SELECT IFNULL(MAX(id), 0) + 1000, 0 FROM stock")
            connection.query("UPDATE stock SET quantity = -1 ORDER BY id LIMIT 3")
            connection.query("DELETE FROM stock WHERE quantity >= 0 ORDER BY id LIMIT 3")

    def start_repair(self):
        """It runs into whatever faults come, so it may fail. `settle` runs one that must not."""
        self._repairs.append(self.relay.start(*self._repair))

    def decoders(self):
        """The ids of the processes that the relays have started."""
        relays = {process.pid for process in self.processes.values()}
        return [
            each.pid
            for each in psutil.process_iter(["ppid", "status"])
            if each.info["ppid"] in relays and each.info["status"] != psutil.STATUS_ZOMBIE
        ]

    @contextmanager
    def source(self):
        with self.servers.primary.connect(self.name) as connection:
            yield _Queries(connection)

    def read(self, topic):
        with closing(Topics(self.servers.kafka)) as topics:
            return topics.read(topic, timeout=RECOVERY_TIMEOUT)

    def read_tables(self, tables):
        records = {table: [] for table in tables}
        with closing(Topics(self.servers.kafka)) as topics:
            ends = topics.ends(f"cdc.{self.name}.")
            ends = {each: end for each, end in ends.items() if each.topic.split(".")[-1] in tables}
            for record in topics.read_between({}, ends, timeout=RECOVERY_TIMEOUT):
                records[record.topic.split(".")[-1]].append(record)
        return records

    def wait_for(self, condition, what, timeout=RECOVERY_TIMEOUT):
        def holds():
            self._supervise()
            # A table may be swapped or dropped between two statements, and the target may be ending.
            with suppress(pymysql.ProgrammingError, pymysql.OperationalError):
                return condition()

        wait_until(holds, what, timeout=timeout, interval=0.2)

    def wait_for_arrival(self, change):
        account, version, _ = change
        applied = "SELECT 1 FROM applied WHERE account = %s AND version >= %s LIMIT 1"
        mirrored = "SELECT 1 FROM accounts WHERE id = %s AND version >= %s"
        self.wait_for(lambda: self.model.query(applied, (account, version)), f"{change} to reach the handler")
        self.wait_for(
            lambda: self.mirror.query(mirrored, (account, version)), f"{change} to reach the mirror"
        )

    def settle(self):
        """Waits for all that committed. What never arrives is for the checker to report."""
        with self.source() as source:
            newest = source.query("SELECT id, version, note FROM accounts")
            pages = source.query(NEWEST_PAGES)
        with suppress(AssertionError):
            self.wait_for(lambda: self.mirror.query(NEWEST_PAGES) == pages, "the last sweep")
            for change in newest:
                self.wait_for_arrival(change)
        for repair in self._repairs:
            repair.wait(RECOVERY_TIMEOUT)
        if self.is_damaged:
            self.relay.ok(*self._repair, timeout=RECOVERY_TIMEOUT)
        with suppress(AssertionError):
            self.wait_for(lambda: not differing_mirrors(self, CAPTURED), "equal mirrors")
        self._supervise()

    def _supervise(self):
        """Restarts after the one exit that a passing fault may cause: an outage at the start."""
        self.servers.revive_target()
        for name, process in self.processes.items():
            assert "Traceback" not in process.stderr, f"{name} crashed:\n{process.stderr[-4000:]}"
            if not process.running:
                assert process.popen.returncode == 3, f"{name} stopped:\n{process.stderr[-4000:]}"
                self.restart(name)


class _Queries:
    def __init__(self, connection):
        self._cursor = connection.cursor()

    def query(self, sql, args=None):
        self._cursor.execute(sql, args)
        return list(self._cursor.fetchall())
