"""A backlog's rows are counted by an estimate of their size, which must hold for any table."""

import psutil
import pytest

from tests.stream.support import TABLE, fill
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_backlog_of_rows_that_are_nearly_all_null_is_read_once(cdc, db):
    columns = ", ".join(f"c{number} INT" for number in range(30))
    db.execute_all(TABLE, f"CREATE TABLE sparse (id INT PRIMARY KEY, v INT, {columns})")
    cdc.drain()
    db.execute(fill(30_000))
    relay = cdc.start()
    [second] = wait_until(psutil.Process(relay.pid).children, "the second process")
    wait_until(lambda: second.status() == psutil.STATUS_SLEEPING and second.cpu_times().user, "its start")
    cdc.drain()

    db.execute(fill(70_000, table="sparse (id, v)"))
    cdc.drain()

    assert "warning" not in relay.stop().stderr
