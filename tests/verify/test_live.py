"""Changes on their way raise no alarm, and damage among them is still found."""

import threading
from contextlib import contextmanager

import pytest

from relay.verify.digest import CELL_DIGEST_SIZE
from relay.verify.suspect import ABSENT, Suspect
from tests.support.waiting import wait_until

WAIT = 10


def version(*cells):
    return b"".join(str(cell).encode().ljust(CELL_DIGEST_SIZE) for cell in cells)


def verdict(source, target):
    """Each side is a function from the tenth of a second to its row."""
    suspect = Suspect(source(0), target(0), 0)
    return next(
        found for tick in range(1000) if (found := suspect.judge(source(tick), target(tick), tick / 10, WAIT))
    )


def hot(tick):
    return version("steady", 2 * tick)


def hot_and_behind(tick):
    """Never with a value that the source is seen with."""
    return version("steady", 2 * tick - 7)


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        (lambda _: version(2), lambda tick: version(2) if tick > 95 else ABSENT, "equal"),
        (lambda _: version(2), lambda _: ABSENT, "missing"),
        (lambda _: ABSENT, lambda _: version(2), "extra"),
        (hot, lambda tick: hot(tick - 30), "equal"),
        (hot, hot_and_behind, "unproved"),
        (hot, lambda tick: hot(tick - 5) if tick == 250 else hot_and_behind(tick), "equal"),
        (hot, lambda _: hot_and_behind(0), "different"),
        (hot, lambda _: ABSENT, "missing"),
        (hot, lambda tick: version("damaged", 2 * tick - 7), "different"),
        (lambda _: hot(0), hot_and_behind, "different"),
        (lambda tick: hot(min(tick, 30)), lambda tick: hot_and_behind(min(tick, 30)), "different"),
        (
            lambda tick: hot(min(tick, 40)),
            lambda tick: hot(40) if tick > 130 else hot_and_behind(min(tick, 9)),
            "equal",
        ),
    ],
    ids=[
        "late",
        "never-arrives",
        "never-leaves",
        "hot-and-caught",
        "hot-and-never-caught",
        "hot-and-caught-once",
        "hot-but-frozen",
        "hot-but-absent",
        "hot-with-a-damaged-column",
        "written-only-in-the-target",
        "hot-then-left-wrong",
        "hot-then-right-late",
    ],
)
def test_verdict_on_a_row(source, target, expected):
    assert verdict(source, target) == expected


@contextmanager
def constantly(*writes):
    ended = threading.Event()

    def write():
        cursors = [(db.connect().cursor(), statement) for db, statement in writes]
        while not ended.wait(0.002):
            for cursor, statement in cursors:
                cursor.execute(statement)

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def test_hot_row_with_values_that_the_source_never_had_is_not_called_equal(both):
    both.execute("CREATE TABLE t (id INT PRIMARY KEY, hits INT, note INT)")
    both.insert_numbers(4, "n, 0, 0")
    both.target.execute_all("UPDATE t SET hits = -1 WHERE id < 4", "UPDATE t SET note = 1 WHERE id IN (2, 4)")
    in_source = both.source, "UPDATE t SET hits = hits + 2 WHERE id < 4"
    in_target = both.target, "UPDATE t SET hits = hits + 2 WHERE id < 3"

    with constantly(in_source, in_target):
        findings = both.findings(wait=1)
        both.source.execute("DELETE FROM t WHERE id > 1")
        both.target.execute("DELETE FROM t WHERE id > 1")
        only_unproved = both.verify(wait=1)

    assert findings == [
        ("different", 2, "note"),
        ("different", 3, "hits"),
        ("different", 4, "note"),
        ("unproved", 1, "hits"),
    ]
    assert (only_unproved.equal, only_unproved.unproved) == (False, 1)


def test_hot_row_that_the_target_follows_at_a_distance_is_proved_equal(both):
    both.execute("CREATE TABLE t (id INT PRIMARY KEY, hits INT)", "INSERT INTO t VALUES (1, 0)")
    both.source.execute("UPDATE t SET hits = 100")
    write = "UPDATE t SET hits = hits + 1"

    with constantly((both.source, write), (both.target, write)):
        assert both.verify(wait=60).equal


def test_locked_table_ends_it_instead_of_holding_it(both, relay):
    both.execute("CREATE TABLE t (id INT PRIMARY KEY)")
    with both.target.connect().cursor() as cursor:
        cursor.execute("LOCK TABLES t WRITE")
        result = relay.run("verify", *both.urls, "--wait", "0")
        cursor.execute("UNLOCK TABLES")

    assert (result.code, len(result.stderr.splitlines())) == (3, 1)
    assert "Lock wait timeout" in result.stderr


def once(moment, action):
    """A progress callback that acts when the verification first says that it has come this far."""
    actions = [action]
    return lambda status: actions.pop()() if actions and status.doing.startswith(moment) else None


def test_changes_that_arrive_during_the_wait_are_no_differences(both):
    both.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    both.insert_numbers(10)
    changes = [
        "INSERT INTO t VALUES (11, 0)",
        "DELETE FROM t WHERE id = 1",
        "UPDATE t SET v = 0 WHERE id = 5",
    ]
    both.source.execute_all(*changes)

    assert both.verify(wait=60, show=once("Rechecking", lambda: both.target.execute_all(*changes))).equal


def test_column_that_arrives_during_the_wait_is_no_difference(both):
    both.execute("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    both.source.execute(change := "ALTER TABLE t ADD v INT DEFAULT 5")

    assert both.verify(wait=60, show=once("Waiting", lambda: both.target.execute(change))).equal


def test_table_that_is_altered_midway_is_compared_again(both):
    both.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT, w INT)")
    both.insert_numbers(3000, "n, n, n")
    both.target.execute("UPDATE t SET v = 0 WHERE id IN (1, 3000)")

    findings = both.findings(show=once("Comparing", lambda: both.execute("ALTER TABLE t DROP w")))

    assert findings == [("different", 1, "v"), ("different", 3000, "v")]


def test_open_transactions_neither_block_it_nor_show(both):
    both.execute("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    both.insert_numbers(10)
    both.source.connect(autocommit=False).cursor().execute("UPDATE t SET v = 0")

    assert both.verify().equal


@pytest.mark.slow
def test_real_mirror_under_constant_writes_is_equal_until_it_is_damaged(relay, kafka, both, name):
    relay.env["RELAY_BROKERS"] = kafka.bootstrap
    source, target = both.source, both.target
    source.execute("CREATE TABLE t (k VARCHAR(40) PRIMARY KEY, hits INT, KEY (hits))")
    source.execute("INSERT INTO t VALUES ('Hot', 0), ('cold', 0)")
    relay.start("cdc", "--db", source.url)
    relay.start("sink", "--db", target.url, "--topic", f"cdc.{source.name}.*", "--group", name)
    wait_until(lambda: target.query("SHOW TABLES LIKE 't'"), "the mirror")
    writes = ["UPDATE t SET hits = hits + 1 WHERE k = 'Hot'", "INSERT INTO t VALUES (UUID(), -1)"]

    with constantly(*((source, each) for each in [*writes, *writes, "DELETE FROM t WHERE hits < 0 LIMIT 1"])):
        wait_until(lambda: target.scalar("SELECT COUNT(*) FROM t") > 200, "changes to arrive")
        intact = both.verify(wait=30)
        target.execute("UPDATE t SET hits = 1 WHERE k = 'cold'")
        findings = both.findings(wait=20)

    assert intact.equal
    assert findings == [("different", "cold", "hits")]
