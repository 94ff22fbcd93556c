"""One round: fresh databases and topics, faults under load, then the check."""

import random
from collections import Counter
from contextlib import contextmanager

from tests.chaos import checker
from tests.chaos.auditor import Auditor
from tests.chaos.faults import burst
from tests.chaos.tables import CAPTURED
from tests.chaos.workload import Workload

MOST_AT_ONCE = 6


class Trial:
    def __init__(self, pipelines, seed):
        self.pipelines = pipelines
        self.workload = Workload(pipelines.servers, pipelines.name, seed)
        self.auditor = Auditor(pipelines.mirror)
        self.inflicted = Counter()
        self._chance = random.Random(seed)

    @contextmanager
    def running(self):
        """Writes go on inside. On the way out, the reader stays until the pipelines have caught up."""
        with self.auditor.running():
            with self.workload.running():
                yield
                self.await_flow()
                self._cascade()
            self.pipelines.settle()

    def inflict(self, faults, kinds=None):
        """Call inside `running`. Every burst meets pipelines that have recovered from the last."""
        goal = self.inflicted.total() + faults
        while left := goal - self.inflicted.total():
            self.await_flow()
            self._cascade()
            count = min(left, self._chance.randint(2, MOST_AT_ONCE))
            self.inflicted += burst(self.pipelines, self._chance, count, kinds)

    def await_flow(self):
        written = self.workload.acknowledged
        before = len(written)
        self.pipelines.wait_for(lambda: len(written) > before, "a commit")
        self.pipelines.wait_for_arrival(written[-1])

    def findings(self):
        return checker.findings(self.pipelines, self.workload, CAPTURED) + self.auditor.findings()

    def summary(self):
        workload = self.workload
        return (
            f"{len(workload.acknowledged)} changes, {workload.harmless_statements} harmless statements,"
            f" {self.auditor.totals.total()} totals read, faults {dict(self.inflicted)}"
        )

    def _cascade(self):
        code = self.workload.cascade(self._chance)
        arrived = "SELECT 1 FROM customers WHERE code = %s"
        self.pipelines.wait_for(lambda: self.pipelines.mirror.query(arrived, [code]), f"customer {code!r}")
