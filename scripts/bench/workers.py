"""The contenders while they run: a command of ours, or a connector on the Debezium worker."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from scripts.bench.figures import Sample, require

LONGEST_RUN_SECONDS = 3600
STALL_SECONDS = 120
# Finding a process's children reads every process on the machine.
_CHILD_SEARCH_INTERVAL = 0.25


class Reading(NamedTuple):
    """The clock, and the CPU seconds so far of the contender and then of each server."""

    at: float
    cpu: list[float]


class Worker:
    """Follows the memory and CPU time of processes and their children. `check` raises if they have failed."""

    def __init__(self, pids: Sequence[int], servers: Sequence[int], check: Callable[[], object]) -> None:
        self._roots = [psutil.Process(pid) for pid in pids]
        self._processes = set(self._roots)
        self._servers = [psutil.Process(pid) for pid in servers]
        self._check = check
        self._checked = self._searched = time.monotonic()
        self._cpu: dict[int, float] = {}
        self._peaks: dict[int, int] = {}

    def observe(self) -> None:
        if (now := time.monotonic()) > self._searched + _CHILD_SEARCH_INTERVAL:
            self._searched = now
            for root in self._roots:
                with suppress(psutil.NoSuchProcess):
                    self._processes.update(root.children(recursive=True))
        for process in self._processes:
            with suppress(psutil.NoSuchProcess):
                self._cpu[process.pid] = _cpu_seconds(process)
                self._peaks[process.pid] = max(self._peaks.get(process.pid, 0), _peak_bytes(process))

    @property
    def cpu_seconds(self) -> float:
        self.observe()
        return sum(self._cpu.values())

    def reading(self) -> Reading:
        return Reading(time.monotonic(), [self.cpu_seconds, *map(_cpu_seconds, self._servers)])

    def wait(
        self, condition: Callable[[], object], interval: float = 0.02, patience: float = LONGEST_RUN_SECONDS
    ) -> Reading:
        """Return a reading from when `condition` was first seen to hold."""
        deadline = time.monotonic() + patience
        while not condition():
            time.sleep(interval)
            self.observe()
            if (now := time.monotonic()) > self._checked + 2:
                self._checked = now
                self._check()
                require(now < deadline, f"Not finished after {patience} s.")
        return self.reading()

    def sample(self, value: float) -> Sample:
        self.observe()
        return Sample(round(value, 4), round(sum(self._peaks.values()) / 1e6, 1))

    def between(self, first: Reading, last: Reading, records: int | None = None) -> Sample:
        """The seconds between two readings, or with `records` their rate; and the CPU time spent."""
        seconds = max(last.at - first.at, 0.001)
        sample = self.sample(seconds if records is None else records / seconds)
        sample.seconds = round(seconds, 4)
        sample.cpu_seconds = [round(end - start, 2) for start, end in zip(first.cpu, last.cpu, strict=True)]
        return sample


def _cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def _peak_bytes(process: psutil.Process) -> int:
    """Linux records the peak, which catches a spike between two looks."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return int(found[1]) * 1024
    return int(process.memory_info().rss)
