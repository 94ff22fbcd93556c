"""The decode pool's guess at the size of a row."""

import pytest

from relay.binlog import jobs
from relay.binlog.rows.table_map import parse_table_map
from relay.cdc.decode_pool import DecodePool, UndecodedRun
from relay.core.errors import Retry
from relay.formats.envelope import RecordOptions
from tests.fast.recording import rows_events


def test_guess_that_gave_a_job_too_many_rows_is_not_used_again(monkeypatch):
    insert = rows_events("orders")[0]
    recipe = jobs.recipe(parse_table_map(insert.table_map), RecordOptions())
    events = [(insert.type, insert.body, 0, 1, None, "binlog.000001", 4, None)]
    pool = DecodePool()
    pool.submit([UndecodedRun("orders", None, recipe, events, 1)])
    assert list(pool.row_sizes) == ["orders"]

    monkeypatch.setattr(jobs, "_MOST_RECORDS", 0)
    with pytest.raises(Retry):
        pool.submit([UndecodedRun("orders", None, recipe, events, 1)])

    assert pool.row_sizes == {}
