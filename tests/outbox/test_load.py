import random
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from tests.support.waiting import wait_until

AGGREGATES = 20
WRITERS = 6


def write(outbox, seed, done):
    """Numbers each aggregate's events under its row lock, as an application's version column does."""
    chance = random.Random(seed)
    connection = outbox.begin()
    cursor = connection.cursor()
    while not done.is_set():
        key = chance.randrange(AGGREGATES)
        for _ in range(chance.randint(1, 3)):
            cursor.execute("UPDATE counters SET n = LAST_INSERT_ID(n + 1) WHERE id = %s", [key])
            outbox.insert(key, payload=str(cursor.lastrowid), connection=connection)
        done.wait(chance.choice([0, 0, 0.002, 0.02]))
        if chance.random() < 0.1:
            connection.rollback()
        else:
            connection.commit()


def test_concurrent_writers_and_restarts_lose_double_and_misorder_nothing(outbox):
    outbox.db.execute("CREATE TABLE counters (id INT PRIMARY KEY, n INT NOT NULL DEFAULT 0)")
    outbox.db.execute_many("INSERT INTO counters (id) VALUES (%s)", [(key,) for key in range(AGGREGATES)])
    options = ("--retention", "0", "--partitions", "3")
    done = threading.Event()

    with ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(write, outbox, seed, done) for seed in range(WRITERS)]
        try:
            for end in ("stop", "kill", "stop"):
                oldest = outbox.db.scalar("SELECT IFNULL(MAX(id), 0) FROM outbox")
                relay = outbox.start(*options)
                wait_until(lambda: (outbox.db.scalar("SELECT MIN(id) FROM outbox") or 0) > oldest + 500)  # noqa: B023
                getattr(relay, end)()
        finally:
            done.set()
        for writer in writers:
            writer.result()
    outbox.drain(*options)

    seen = defaultdict(list)
    for record in outbox.topics.read(outbox.topic):
        seen[int(record.key)].append(int(record.value))
    assert seen == {key: list(range(1, n + 1)) for key, n in outbox.db.query("SELECT id, n FROM counters")}
    assert len(outbox.ids()) == 1
    assert outbox.position()["gaps"] == []
