import signal

import pytest

from scripts.servers.process import free_port
from tests.ops.shop import Site
from tests.support.advice import paste
from tests.support.waiting import wait_until

HTTP = ("--http", "127.0.0.1:0")


def test_a_leader_and_its_standby_are_shown_ready_and_measured(shop, relay):
    shop.add(b"1", b"2", b"3")
    leader = Site(relay.start("outbox", *HTTP))
    leader.process.wait_for_log("leading")
    standby = Site(relay.start("outbox", *HTTP))
    standby.process.wait_for_log("standing by")

    wait_until(lambda: shop.status()[1]["standbys"], "the standby's report")
    code, entry = shop.status()

    assert (code, entry["state"], entry["position"]["cursor"], entry["backlog"]) == (0, "running", 3, 0)
    assert [each.rpartition(":")[2] for each in entry["working"] + entry["standbys"]] == [
        str(site.process.pid) for site in (leader, standby)
    ]
    lines = [line.split() for line in relay.ok("status", shop.name).stdout.splitlines()]
    assert lines[1][:3] == [shop.name, "outbox", "running"]
    assert ["position", "cursor=3"] in lines
    for site, role in ((leader, "leader"), (standby, "standby")):
        answers = [site.get(path) for path in ("/healthz", "/readyz")]
        assert [(each.status, each.text) for each in answers] == [(200, f"{role}\n")] * 2
    assert leader.metrics()["relay_records_total"] == 3
    assert "relay_oldest_pending_seconds" not in standby.metrics()

    with shop.db.connect(autocommit=False).cursor() as slow:
        slow.execute("INSERT INTO outbox (aggregate_type, aggregate_id, event_type) VALUES ('a', 'b', 'c')")
        shop.add(b"fast")

        assert shop.wait_for(open_gaps=1)[0] == 0


def test_an_outage_fails_readiness_and_status_but_not_liveness(shop, relay, mysql, make_proxy):
    proxy = make_proxy(mysql.port)
    site = Site(relay.start("outbox", "--db", shop.db.url_through(proxy), *HTTP))
    site.process.wait_for_log("leading")

    proxy.cut()
    code, entry = shop.wait_for(state="waiting")

    assert code == 4
    assert "does not answer" in entry["problem"]
    assert (site.get("/healthz").status, site.get("/readyz").status) == (200, 503)
    proxy.restore()
    code, entry = shop.wait_for(state="running")
    assert code == 0
    assert "does not answer" in entry["last_error"]


def test_a_frozen_relay_and_then_a_stopped_one_are_unhealthy_until_forgotten(shop, relay):
    running = relay.start("outbox")
    shop.wait_for(state="running")

    running.signal(signal.SIGSTOP)
    assert shop.wait_for("--max-silence", "1s", state="silent")[0] == 4

    running.signal(signal.SIGCONT)
    running.stop()
    code, entry = shop.status()
    assert (code, entry["state"]) == (4, "stopped")

    paste(relay, relay.run("status", shop.name).stdout, "status")
    assert shop.status() == (4, None)


def test_the_error_that_stopped_a_relay_outlives_it(shop, relay):
    shop.add(b"1")
    relay.ok("outbox", "--drain")
    code, entry = shop.status()
    assert (code, entry["state"]) == (0, "finished")

    shop.db.execute("TRUNCATE outbox")
    failed = relay.run("outbox", "--drain")

    code, entry = shop.status()
    assert (code, entry["state"], entry["position"]["cursor"]) == (4, "failed", 1)
    assert "relay resume" in entry["problem"]
    assert entry["problem"] in failed.stderr


def test_status_says_so_when_kafka_does_not_answer(relay):
    result = relay.run("status", "--brokers", f"127.0.0.1:{free_port()}")

    assert result.code == 3
    assert "does not answer" in result.stderr


def test_an_address_in_use_is_named(shop, relay, make_proxy):
    taken = make_proxy().address

    result = relay.run("outbox", "--http", taken)

    assert result.code == 2
    assert f"Cannot listen on {taken}" in result.stderr


def test_capture_and_its_sink_are_shown_with_their_dead_letters(shop, make_db, relay, topics):
    shop.db.execute_all("CREATE TABLE items (id INT PRIMARY KEY)", "INSERT INTO items VALUES (1)")
    mirror, items = make_db("mirror"), f"cdc.{shop.db.name}.items"
    relay.ok("cdc", "--drain")
    topics.write(items, [b"not a change"])

    relay.start("sink", "--db", mirror.url, "--topic", items)

    code, sink = shop.wait_for(name=f"sink-{mirror.name}", state="dead letters")
    assert (code, sink["dead_letters"], len(sink["working"])) == (4, 1, 1)
    shop.wait_for(
        name=f"sink-{mirror.name}", backlog=0, position={f"{items}:0": topics.read(items)[-1].offset + 1}
    )
    code, capture = shop.status(name=f"cdc-{shop.db.name}")
    assert (code, capture["state"], capture["snapshots_due"]) == (0, "finished", 0)
    assert capture["position"]["stream"]["gtids"]


def test_a_long_snapshot_shows_its_progress(shop, relay):
    shop.db.execute("CREATE TABLE items (id INT PRIMARY KEY)")
    shop.db.execute_many("INSERT INTO items VALUES (%s)", [(n,) for n in range(20_000)])

    relay.start("cdc", "--chunk-rows", "1")

    def rows_done():
        _, entry = shop.status(name=f"cdc-{shop.db.name}")
        return entry and entry["snapshots"].get(f"{shop.db.name}.items", [0])[0]

    assert 0 < wait_until(rows_done, "progress") < 20_000


@pytest.mark.slow
def test_reports_resume_after_their_topic_is_deleted(shop, relay, own_kafka, make_topics):
    kafka = own_kafka()
    relay.env["RELAY_BROKERS"] = kafka.bootstrap
    running = relay.start("outbox")
    shop.wait_for(state="running")

    make_topics(kafka).delete("relay.status")

    shop.wait_for(state="running")
    config = relay.ok("topics", "describe", "relay.status", "--json").json()["config"]
    assert config["cleanup.policy"] == "compact,delete"
    kafka.kill()
    assert running.stop().code == 0
