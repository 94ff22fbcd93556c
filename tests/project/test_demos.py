import re
import sys

import psutil
import pytest

from scripts.servers.jaeger import Jaeger
from scripts.servers.process import DIRECT, ROOT, is_alive, is_free, processes_in
from scripts.servers.stack import Stack
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def own_stack(server_directory):
    return Stack(server_directory())


@pytest.fixture
def script(relay, own_stack):
    def run(module, command):
        arguments = ("-m", f"scripts.{module}", command, "--dir", own_stack.directory)
        result = relay.spawn(sys.executable, *arguments, cwd=ROOT).wait(400)
        assert result.code == 0, result.output
        return result.stdout

    return run


def services(trace):
    return {process["serviceName"] for process in trace["processes"].values()}


def pids(stack):
    return {process.name: process.pid for process in processes_in(stack.directory)}


def test_outbox_demo_shows_orders_and_is_harmless_to_repeat_and_stops_cleanly(script, own_stack):
    first = script("demo", "outbox")
    started = pids(own_stack)
    second = script("demo", "outbox")

    assert re.search(r"OrderPlaced +order 1 .* \d+ ms", first)
    assert re.search(r"\d+ paid +\d+\.\d\d", first)
    assert "OrderPaid" in second and "order 1 " not in second
    assert pids(own_stack) == started
    with DIRECT.open(re.search(r"Live page +(\S+)", first)[1], timeout=60) as page:
        assert page.status == 200
    jaeger = Jaeger(own_stack.directory / "jaeger")
    wait_until(
        lambda: any(len(services(trace)) == 3 for trace in jaeger.traces("shop")),
        "a trace through the shop, the relay and the sink",
        interval=0.5,
    )

    running = [psutil.Process(pid) for pid in started.values()]
    script("servers", "down")

    assert not any(map(is_alive, running))
    assert is_free(own_stack.mysql.port) and is_free(own_stack.kafka.port())


def test_cdc_demo_shows_a_snapshot_then_live_changes_and_an_equal_mirror(script):
    output = script("demo", "cdc")

    kinds = re.findall(r"^  (snapshot|insert|update|delete|tombstone) ", output, re.MULTILINE)
    assert kinds == ["snapshot"] * 3 + ["insert", "update", "delete", "tombstone"]
    assert re.search(r"products.*equal", output)


@pytest.mark.slow
def test_pubsub_demo_commits_batches_by_size_and_by_time(script, own_stack, make_topics):
    output = script("demo", "pubsub")

    assert "Committed 10 records, by size" in output
    assert re.search(r"Committed  \d records, by time", output)
    committed = make_topics(own_stack.kafka).admin.list_group_offsets("batch-consumer")["batch-consumer"]
    assert sum(position.offset for position in committed.values()) > 10
