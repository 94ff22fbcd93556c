"""Each fault is a context manager: it holds inside, and is healed on the way out."""

import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pymysql

from tests.chaos.servers import BROKERS
from tests.support.waiting import wait_until

# Each server is as likely a victim as three processes. A lost decoder stays away for a minute.
WEIGHTS = {"kafka": 3, "source": 3, "target": 3, "mirror": 2, "decoder": 0.3}


def send(number, pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def paused(*pids, then=signal.SIGCONT):
    return between(lambda: send(signal.SIGSTOP, pids), lambda: send(then, pids))


@contextmanager
def between(begin, end):
    begin()
    try:
        yield
    finally:
        end()


def link_faults(link):
    return {
        "link cut": lambda: between(link.cut, link.restore),
        "link silent": lambda: between(link.silence, link.restore),
        "replies lost": lambda: between(
            lambda: link.silence(replies_only=True), lambda: (link.cut(), link.restore())
        ),
    }


def mysql_faults(server, link):
    return link_faults(link) | {
        "MySQL killed": lambda: between(server.kill, server.start),
        "MySQL restarted": lambda: between(server.stop, server.start),
        "MySQL paused": lambda: paused(server.pid),
    }


def fill(server):
    server.query("CREATE DATABASE IF NOT EXISTS ballast")
    with server.connect("ballast") as connection, connection.cursor() as cursor:
        cursor.execute("SET sql_log_bin = 0")
        cursor.execute("CREATE TABLE ballast (weight LONGBLOB)")
        for size in (4_000_000, 200_000, 7000):
            with suppress(pymysql.OperationalError):
                while True:
                    cursor.execute("INSERT INTO ballast VALUES (REPEAT('x', %s))", [size])


def make_room(servers):
    def dropped():
        servers.revive_target()
        with suppress(pymysql.OperationalError):
            return servers.target.query("DROP DATABASE IF EXISTS ballast") == []

    wait_until(dropped, "the ballast to go", timeout=120, interval=0.2)


def possible_faults(pipelines, chance):
    """By victim, since one victim suffers one fault at a time."""
    servers = pipelines.servers
    kafka, target = servers.kafka, servers.target
    node = chance.randrange(BROKERS)
    victims = {
        "kafka": link_faults(kafka.links[node])
        | {
            "broker killed": lambda: between(kafka.processes[node].kill, lambda: kafka.start_nodes(node)),
            "broker paused": lambda: paused(kafka.processes[node].pid),
        },
        "source": mysql_faults(servers.primary, servers.source_link)
        | {"failover": lambda: between(servers.fail_over, servers.source_link.restore)},
        "target": mysql_faults(target, servers.target_link)
        | {
            "target read-only": lambda: between(
                lambda: target.query("SET GLOBAL super_read_only = ON"),
                lambda: target.query("SET GLOBAL read_only = OFF"),
            ),
            "target full": lambda: between(lambda: fill(target), lambda: make_room(servers)),
        },
        "mirror": {"mirror damaged": lambda: between(pipelines.damage_mirror, pipelines.start_repair)},
    }
    if os.cpu_count() > 1:
        victims["decoder"] = {
            # After a pause, so that it dies with the jobs that came meanwhile.
            "decoder killed": lambda: paused(*pipelines.decoders(), then=signal.SIGKILL),
            "decoder paused": lambda: paused(*pipelines.decoders()),
        }
    for name, process in pipelines.processes.items():
        victims[name] = {
            "process killed": lambda n=name, p=process: between(p.kill, lambda: pipelines.restart(n)),
            "process paused": lambda p=process: paused(p.pid),
        }
    return victims


def burst(pipelines, chance, count, kinds=None):
    """Lets `count` faults overlap, heals them, and returns how many there were of each kind."""
    victims = {
        victim: allowed
        for victim, faults in possible_faults(pipelines, chance).items()
        if (allowed := {kind: fault for kind, fault in faults.items() if kinds is None or kind in kinds})
    }
    order = sorted(victims, key=lambda victim: chance.expovariate(WEIGHTS.get(victim, 1)))
    if "decoder" in order[:count]:
        pipelines.wait_for(pipelines.decoders, "a second decoding process")
    # The longest hold outlasts the sessions, so that leaders change.
    plan = [
        (
            victim,
            chance.choice(sorted(victims[victim])),
            chance.uniform(0, 3),
            chance.choice([0.05, 0.5, 2, 8, 12]),
        )
        for victim in order[:count]
    ]
    print("  " + "; ".join(f"{victim}: {kind} for {hold} s" for victim, kind, _, hold in plan), flush=True)

    def inflict(victim, kind, delay, hold):
        time.sleep(delay)
        with victims[victim][kind]():
            time.sleep(hold)

    with ThreadPoolExecutor(len(plan)) as pool:
        for job in [pool.submit(inflict, *fault) for fault in plan]:
            job.result()
    return Counter(kind for _, kind, _, _ in plan)
