"""A backlog is decoded in two processes, and consumers cannot tell."""

import operator
import random
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.stream.support import TABLE, fill
from tests.support.waiting import wait_until

FIRST = 30_000
WORK = [
    "BEGIN",
    "UPDATE t SET v = CONCAT('é\"', id)",
    "UPDATE t SET id = -id WHERE id % 100 = 0",
    "DELETE FROM t WHERE id % 7 = 0",
    "COMMIT",
]


@pytest.fixture
def busy(cdc, db):
    """A relay that has published one large transaction, and its second process, which waits for work."""
    db.execute(TABLE)
    cdc.drain()
    db.execute(fill(FIRST))
    relay = cdc.start()
    [second] = wait_until(psutil.Process(relay.pid).children, "the second process")
    wait_until(lambda: second.status() == psutil.STATUS_SLEEPING and second.cpu_times().user, "its start")
    return relay, second


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_changes_stay_in_order_around_ddl(cdc, db, busy):
    relay, second = busy
    cdc.drain()
    idle = second.cpu_times().user
    db.execute_all(*WORK, "ALTER TABLE t ADD n INT DEFAULT 5", "UPDATE t SET n = id WHERE id < 9000")
    cdc.drain()

    assert second.cpu_times().user > idle
    cdc.assert_equal("t")
    assert "warning" not in relay.stop().stderr
    assert has_ended(second)


def test_relay_decodes_alone_when_the_second_process_dies(cdc, db, busy):
    relay, second = busy
    second.kill()
    db.execute_all(*WORK)
    cdc.drain()

    cdc.assert_equal("t")
    assert "decodes alone" in relay.stop().stderr


def leave_jobs_unanswered(db, second):
    def written_at():
        return [Path(f"/proc/{second.pid}/fd/{file}").stat().st_mtime_ns for file in second.cmdline()[-2:]]

    second.send_signal(signal.SIGSTOP)
    before = written_at()
    db.execute_all(*WORK)
    wait_until(lambda: all(map(operator.gt, written_at(), before)), "two jobs")


def test_jobs_that_the_second_process_dies_with_are_decoded_by_the_relay(cdc, db, busy):
    relay, second = busy
    cdc.drain()
    leave_jobs_unanswered(db, second)
    second.kill()
    cdc.drain()

    cdc.assert_equal("t")
    stderr = relay.stop().stderr
    assert "decodes alone" in stderr
    assert "Trying again" not in stderr


@pytest.mark.slow
def test_relay_that_is_killed_with_jobs_out_loses_nothing_and_leaves_no_process(cdc, db, busy):
    relay, second = busy
    cdc.drain()
    leave_jobs_unanswered(db, second)
    relay.kill()
    if not has_ended(second):
        second.send_signal(signal.SIGCONT)

    wait_until(lambda: has_ended(second), "the second process to end")
    cdc.drain()
    cdc.assert_equal("t")


def test_bad_row_in_a_job_stops_the_relay_after_all_that_precedes_it(cdc, db, busy):
    relay, _ = busy
    cdc.drain()
    # The relay decodes a transaction's first read itself, of 4,000 to 6,000 rows, and the next read is a job.
    db.execute_all(
        "BEGIN",
        fill(6_100, first=FIRST + 1),
        "SET binlog_row_image = MINIMAL",
        "UPDATE t SET v = 'x' WHERE id = 1",
        fill(9_000, first=2 * FIRST),
        "COMMIT",
    )

    result = relay.wait()
    # Only a job that failed in the second process makes the relay say this.
    assert "have to be read again" in result.stderr
    assert "decodes alone" not in result.stderr
    assert "binlog_row_image" in result.last_words(1)
    assert [change.key["id"] for change in cdc.changes("t")] == list(range(1, FIRST + 6_101))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_backlog_is_published_once_while_the_relay_is_killed_again_and_again(cdc, db):
    rng = random.Random(1)
    db.execute(TABLE)
    cdc.drain()
    db.execute(fill(60_000))
    for round_number in range(8):
        step = rng.choice([50, 1000, 60_000])
        db.execute_all(
            *(
                f"UPDATE t SET v = id * {round_number} WHERE id > {first} AND id <= {first + step}"
                for first in range(0, 60_000, step)
            )
        )
    kills = 0
    while True:
        relay = cdc.start("--drain")
        process, busy_for = psutil.Process(relay.pid), rng.uniform(0.2, 0.8)

        def worked(process=process, busy_for=busy_for):
            with suppress(psutil.NoSuchProcess):
                return any(child.cpu_times().user > busy_for for child in process.children())

        wait_until(lambda relay=relay: not relay.running or worked(), "the second process to work")
        if not relay.running:
            break
        relay.kill()
        kills += 1

    assert relay.wait().code == 0
    assert kills > 0
    assert len(cdc.changes("t")) == 9 * 60_000
    cdc.assert_equal("t")
