import random

import pytest

from relay.binlog.rows import images
from tests.records.random_values import random_table

SEEDS = [*range(20), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(20, 300))]


@pytest.mark.parametrize("seed", SEEDS)
def test_binlog_snapshot_and_mirror_agree_on_a_random_table(bench, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(images, "_ROWS_BEFORE_SPECIALISING", rng.choice([1, 3, 1000]))
    random_table(bench.session, "t", rng, rows=40, other_columns=rng.choice([1, 7, 25]))

    found = bench.check(max_rows=rng.choice([1, 2, 7]), max_bytes=rng.choice([2000, 1 << 20]))

    assert len(found) == bench.session.value("SELECT COUNT(*) FROM t")
