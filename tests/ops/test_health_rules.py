import random
from dataclasses import replace

import pytest

from relay.core.activity import STUCK_SECONDS, Activity
from relay.core.addresses import Address
from relay.telemetry.metrics import serving_metrics
from relay.telemetry.report import StatusReport
from relay.telemetry.status import HealthLimits, assess
from scripts.servers.process import HOST, free_port
from tests.ops.shop import get

NOW = 1_000_000.0


def report(role="leader", ago=1, process="a", **fields):
    return StatusReport("outbox", "shop", process, NOW - ago, role, **fields)


@pytest.mark.parametrize(
    ("reports", "state"),
    [
        ([report()], "running"),
        ([report(), report("waiting", process="b")], "running"),
        ([report(), report("starting", ago=0, ending="refused")], "running"),
        ([report(), report(ago=5000, process="killed", stuck=True)], "running"),
        ([report("standby")], "starting"),
        ([report("standby"), report("waiting", process="b")], "waiting"),
        ([report("member"), report("waiting", process="b")], "waiting"),
        ([report(stuck=True)], "stuck"),
        ([report(oldest_pending_at=NOW - 302)], "behind"),
        ([report("member", dead_letters=1)], "dead letters"),
        ([report(ago=31)], "silent"),
        ([report(ago=40), report(ago=90, ending="finished")], "silent"),
        ([report(ago=10**5, ending="stopped")], "stopped"),
        ([report(ago=10**5, ending="stopped"), report("starting", ago=9000, ending="refused")], "failed"),
        ([report(ago=5, ending="finished"), report(ago=9, ending="failed")], "finished"),
    ],
)
def test_the_state_follows_from_the_reports_in_any_order(reports, state):
    for seed in range(3):
        [status] = assess(random.Random(seed).sample(reports, len(reports)), NOW, HealthLimits())
        assert (status.state, status.healthy) == (state, state in ("running", "finished"))


def test_a_killed_leader_gives_way_to_its_successor_and_members_add_up():
    [relay] = assess([report(ago=9, backlog=5), report(process="b", backlog=1)], NOW, HealthLimits())
    [sink] = assess(
        [report("member", backlog=5), report("member", process="b", backlog=1)], NOW, HealthLimits()
    )

    assert (relay.working, relay.backlog) == (["b"], 1)
    assert (sink.working, sink.backlog) == (["a", "b"], 6)


def test_a_mistyped_name_leaves_the_list_by_itself():
    typo = report("starting", ending="refused")

    assert [status.state for status in assess([typo], NOW, HealthLimits())] == ["failed"]
    assert assess([replace(typo, at=NOW - 601)], NOW, HealthLimits()) == []


def test_a_report_stays_small_whatever_the_activity_holds():
    activity = Activity("cdc", "shop", position={"cursor": 7, "gaps": [(n, n) for n in range(100_000)]})
    activity.snapshots = {f"shop.t{n}": (n, 10**6) for n in range(10_000)}

    encoded = StatusReport.of(activity, "a").encode()

    assert len(encoded) < 4000
    assert (StatusReport.decode(encoded).position["cursor"], StatusReport.decode(encoded).snapshots_due) == (
        7,
        10_000,
    )


def test_a_sink_with_many_partitions_reports_only_some_of_them():
    activity = Activity("sink", "mirror", position={f"cdc.shop.t{n}:0": n for n in range(10_000)})

    position = StatusReport.of(activity, "a").position

    assert (len(position), position["cdc.shop.t7:0"], position["…"]) == (51, 7, "9,950 more")


def test_a_former_leader_does_not_keep_reporting_what_it_last_saw():
    activity = Activity("outbox", "shop", "leader", position={"cursor": 1}, backlog=9, oldest_pending_at=1)

    activity.stand_by()

    former = StatusReport.of(activity, "a")
    [status] = assess([former], former.at, HealthLimits())
    assert (status.position, status.backlog, status.oldest_pending_seconds) == (None, None, 0)


def test_a_loop_that_has_stopped_turning_fails_liveness():
    activity = Activity("outbox", "shop", role="leader")
    address = Address(HOST, free_port())
    with serving_metrics(address, activity):
        activity.beat_at -= STUCK_SECONDS + 1
        assert [get(address, path).status for path in ("/healthz", "/readyz")] == [503, 503]
        assert StatusReport.of(activity, "a").stuck

        activity.beat()
        assert [get(address, path).status for path in ("/healthz", "/readyz")] == [200, 200]
