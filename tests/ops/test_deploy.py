import re
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from relay.cli import outbox
from relay.core.activity import STUCK_SECONDS, Activity
from relay.core.addresses import Address
from relay.telemetry.metrics import serving_metrics
from scripts.servers.process import HOST, free_port
from scripts.servers.prometheus import Prometheus
from tests.ops.shop import Site
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "deploy/alerts.yml"


def test_each_alert_is_raised_by_its_own_fault_and_by_no_other(teardown, server_directory):
    def serve(exits, activity):
        exits.enter_context(serving_metrics(address := Address(HOST, free_port()), activity))
        return str(address)

    retrying = Activity("sink", "retrying", "member")
    activities = [
        Activity("outbox", "sound", "leader", open_gaps=3),
        Activity("outbox", "sound", "standby", open_gaps=5000, oldest_pending_at=1),
        Activity("outbox", "leaderless", "standby"),
        Activity("outbox", "stuck", "leader", beat_at=time.monotonic() - STUCK_SECONDS - 1),
        Activity("outbox", "gaps", "leader", open_gaps=5000),
        Activity("cdc", "behind", "leader", oldest_pending_at=time.time() - 600),
        Activity("sink", "letters", "member", dead_letters=1),
        Activity("sink", "parked", "member", parked={"cdc.shop.orders": (1, "It is locked.")}),
        Activity("sink", "blocked", "member", blocked={"orders": (1, "an index of orders waits.")}),
        retrying,
    ]
    with ExitStack() as mortal:
        targets = [serve(teardown, each) for each in activities]
        targets.append(serve(mortal, Activity("cdc", "gone", "leader")))
        prometheus = Prometheus(server_directory(), targets, ALERTS).start()
        wait_until(lambda: len(prometheus.api("query", query="relay_ready")["result"]) == len(targets))
    retrying.retries += 1

    expected = {
        ("RelayProcessDown", None),
        ("RelayGone", "gone"),
        ("RelayNotWorking", "leaderless"),
        ("RelayStuck", "stuck"),
        ("RelayBehind", "behind"),
        ("RelayKeepsRetrying", "retrying"),
        ("RelayGapsStayOpen", "gaps"),
        ("RelayTableParked", "parked"),
        ("RelayDefinitionBlocked", "blocked"),
        ("RelayDeadLetters", "letters"),
    }

    def raised():
        alerts = prometheus.api("alerts")["alerts"]
        assert not any("error expanding" in each["annotations"]["summary"] for each in alerts)
        return {(each["labels"]["alertname"], each["labels"].get("name")) for each in alerts}

    wait_until(lambda: raised() >= expected, "every alert")
    assert raised() == expected
    assert set(re.findall(r"alert: (\w+)", ALERTS.read_text())) == {alert for alert, _ in expected}


@pytest.mark.slow
def test_prometheus_scrapes_a_relay_and_notices_its_outage(shop, relay, mysql, make_proxy, server_directory):
    proxy = make_proxy(mysql.port)
    site = Site(relay.start("outbox", "--db", shop.db.url_through(proxy), "--http", "0"))
    prometheus = Prometheus(server_directory(), [site.address], ALERTS).start()
    shop.add(b"1", b"2")

    def alerts():
        return {alert["labels"]["alertname"] for alert in prometheus.api("alerts")["alerts"]}

    wait_until(lambda: prometheus.api("query", query="relay_records_total == 2")["result"], "a scrape")
    scraped = {name for name in prometheus.api("label/__name__/values") if name.startswith("relay_")}
    assert set(re.findall(r"relay_\w+", ALERTS.read_text())) <= scraped
    assert scraped <= set(re.findall(r"relay_\w+", (ROOT / "docs/monitoring.md").read_text()))
    wait_until(lambda: not alerts(), "calm")

    proxy.cut()

    wait_until(lambda: alerts() == {"RelayNotWorking", "RelayKeepsRetrying"}, "the alerts")


def test_the_kubernetes_example_sets_only_real_options():
    variables = set(re.findall(r"name: (RELAY_\w+)", (ROOT / "deploy/kubernetes.yml").read_text()))

    assert "RELAY_HTTP" in variables
    assert variables <= {each.envvar for each in outbox.command.params}
