"""A reader of the mirror, for whom the money must add up at every moment."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pymysql

from tests.chaos.tables import MONEY

TOTAL = "SELECT " + " + ".join(f"(SELECT IFNULL(SUM(amount), 0) FROM {table})" for table in MONEY)


class Auditor:
    def __init__(self, mirror):
        self._mirror = mirror
        self.totals = Counter()

    @contextmanager
    def running(self):
        done = threading.Event()

        def audit():
            while not done.wait(0.1):
                # The target has faults too. A missing table is another error, and fails the run.
                with (
                    suppress(pymysql.OperationalError, pymysql.InterfaceError),
                    self._mirror.server.connect(self._mirror.name) as connection,
                ):
                    while not done.wait(0.02):
                        self.look(connection)

        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(audit)
            try:
                yield
            finally:
                done.set()
            job.result()

    def look(self, connection):
        with connection.cursor() as cursor:
            cursor.execute(TOTAL)
            self.totals[cursor.fetchone()[0]] += 1

    def findings(self):
        assert self.totals, "The reader never saw the mirror"
        torn = [total for total in self.totals.elements() if total != 0]
        return [f"reader: torn {len(torn)}, such as a total of {torn[0]}"] if torn else []
