import random

import pytest

from relay.binlog.rows import images
from tests.records.random_values import column

SEEDS = [*range(20), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(20, 300))]


@pytest.mark.parametrize("seed", SEEDS)
def test_binlog_snapshot_and_mirror_agree_on_a_random_table(bench, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(images, "_ROWS_BEFORE_SPECIALISING", rng.choice([1, 3, 1000]))
    columns = [(*column(rng, for_key=True), "NOT NULL") for _ in range(rng.randint(1, 3))]
    key = [f"c{index}" for index in rng.sample(range(len(columns)), len(columns))]
    columns += [(*column(rng), rng.choice(["NULL", "NOT NULL"])) for _ in range(rng.choice([1, 7, 25]))]
    definitions = [f"c{index} {kind} {null}" for index, (kind, _, null) in enumerate(columns)]
    bench.session.execute(f"CREATE TABLE t ({', '.join(definitions)}, PRIMARY KEY ({', '.join(key)}))")

    def value(index):
        _, random_value, null = columns[index]
        return "NULL" if null == "NULL" and rng.random() < 0.3 else str(random_value())

    rows = (f"({', '.join(map(value, range(len(columns))))})" for _ in range(40))
    bench.session.execute(f"REPLACE INTO t VALUES {', '.join(rows)}")
    for index in rng.choices(range(len(columns)), k=5):
        bench.session.execute(f"UPDATE IGNORE t SET c{index} = {value(index)} ORDER BY RAND({seed}) LIMIT 5")
    bench.session.execute("DELETE FROM t LIMIT 1")

    found = bench.check(max_rows=rng.choice([1, 2, 7]), max_bytes=rng.choice([2000, 1 << 20]))

    assert len(found) == bench.session.value("SELECT COUNT(*) FROM t")
