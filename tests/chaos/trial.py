"""One round: fresh databases and topics, faults under load, then the check."""

import random
from collections import Counter

from tests.chaos import checker
from tests.chaos.faults import burst
from tests.chaos.workload import CAPTURED, Workload

MOST_AT_ONCE = 6


class Trial:
    def __init__(self, pipelines, seed):
        self.pipelines = pipelines
        self.workload = Workload(pipelines.servers, pipelines.name, seed)
        self.inflicted = Counter()
        self._chance = random.Random(seed)

    def inflict(self, faults, kinds=None):
        """Call while the workload runs. Every burst meets pipelines that have recovered from the last."""
        goal = self.inflicted.total() + faults
        while left := goal - self.inflicted.total():
            self.await_flow()
            count = min(left, self._chance.randint(2, MOST_AT_ONCE))
            self.inflicted += burst(self.pipelines, self._chance, count, kinds)

    def await_flow(self):
        written = self.workload.acknowledged
        before = len(written)
        self.pipelines.wait_for(lambda: len(written) > before, "a commit")
        self.pipelines.wait_for_arrival(written[-1])

    def findings(self):
        return checker.findings(self.pipelines, self.workload, CAPTURED)
