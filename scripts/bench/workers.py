"""The contenders while they run: a command of ours, or a connector on the Debezium worker."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from scripts.bench.figures import Sample, require

LONGEST_RUN_SECONDS = 3600
STALL_SECONDS = 120


class Worker:
    """Follows a process's memory and CPU time. `check` raises if its work has failed."""

    def __init__(self, pid: int, check: Callable[[], object]) -> None:
        self._process = psutil.Process(pid)
        self._check = check
        self._checked = time.monotonic()
        self._cpu_at_start = self._cpu = sum(self._process.cpu_times()[:2])
        self._peak = 0

    def observe(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._cpu = sum(self._process.cpu_times()[:2])
            self._peak = max(self._peak, self._process.memory_info().rss, self._kernel_peak())

    @property
    def cpu_seconds(self) -> float:
        self.observe()
        return self._cpu - self._cpu_at_start

    def wait(
        self, condition: Callable[[], object], interval: float = 0.02, patience: float = LONGEST_RUN_SECONDS
    ) -> float:
        """Return the time at which `condition` was first seen to hold."""
        deadline = time.monotonic() + patience
        while not condition():
            time.sleep(interval)
            self.observe()
            if (now := time.monotonic()) > self._checked + 2:
                self._checked = now
                self._check()
                require(now < deadline, f"Not finished after {patience} s.")
        return time.monotonic()

    def sample(self, value: float) -> Sample:
        cpu = self.cpu_seconds
        return Sample(round(value, 4), round(self._peak / 1e6, 1), round(cpu, 2))

    def _kernel_peak(self) -> int:
        """Linux records the peak, which catches a spike between two looks."""
        with suppress(OSError):
            if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._process.pid}/status").read_text()):
                return int(found[1]) * 1024
        return 0
