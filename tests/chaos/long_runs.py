"""What `make chaos` and `make soak` run. The file's name keeps it out of the other suites."""

import os
import statistics
import time
from collections import defaultdict

import psutil
import pytest

FAULTS = int(os.environ.get("FAULTS") or 1000)
SEED = int(os.environ.get("SEED") or 1)
MINUTES = float(os.environ.get("MINUTES") or 30)
FAULTS_PER_ROUND = 100
# Faults that leave the processes alive, so that a leak on a recovery path adds up.
SOAK_FAULTS = {"link cut", "replies lost", "MySQL restarted", "failover", "target read-only"}


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("seed", range(SEED, SEED - (-FAULTS // FAULTS_PER_ROUND)))
def test_chaos(make_trial, seed):
    trial = make_trial(seed)
    with trial.running():
        trial.inflict(min(FAULTS_PER_ROUND, FAULTS - (seed - SEED) * FAULTS_PER_ROUND))

    assert trial.findings() == []
    print(f"Seed {seed}: {trial.summary()}")


@pytest.mark.timeout(MINUTES * 60 + 900)
def test_soak(make_trial):
    trial = make_trial(SEED)
    samples = defaultdict(list)
    end = time.monotonic() + MINUTES * 60
    with trial.running():
        while time.monotonic() < end:
            trial.inflict(2, SOAK_FAULTS)
            trial.await_flow()
            for name, running in trial.pipelines.processes.items():
                process = psutil.Process(running.pid)
                samples[name, running.pid].append((process.memory_info().rss / 2**20, process.num_fds()))

    assert trial.findings() == []
    assert len(samples) == len(trial.pipelines.processes), "a process was restarted"
    print(trial.summary())
    growth = {}
    for (name, _), series in samples.items():
        # The first quarter is the warm-up.
        quarter = len(series) // 4
        early, late = (
            [statistics.median(column) for column in zip(*part, strict=True)]
            for part in (series[quarter : 2 * quarter], series[-quarter:])
        )
        print(f"{name}: {early[0]:.0f} to {late[0]:.0f} MB, {early[1]:.0f} to {late[1]:.0f} open files")
        growth[name] = (late[0] - early[0], late[1] - early[1])
    # A standby that becomes the leader opens a producer, which is no leak.
    assert {name: grown for name, grown in growth.items() if grown[0] > 15 or grown[1] > 30} == {}
