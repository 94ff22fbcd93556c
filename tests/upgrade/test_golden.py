"""What the first release stored opens whole, and the work goes on from there."""

import json

from tests.upgrade import golden_files
from tests.upgrade.golden_files import load_file

CUSTOMER_COLUMNS = "code, name, credit, born, seen, kind, photo, points"


def letters(pipeline, db):
    return pipeline.ok("dead-letters", "list", "--db", db.url, "--json").json()


def test_outbox_and_its_sinks_go_on_with_nothing_lost_or_doubled(events):
    load_file(events, "events.json")
    kept = "SELECT id, event_id, aggregate_id, payload, headers, created_at FROM outbox ORDER BY id"
    rows = events.app.query(kept)

    events.ok("migrate", "--db", events.app.url)
    assert events.app.query(kept) == rows
    assert events.app.column("SELECT outbox_id FROM outbox_set_aside") == [4]
    events.insert("c2")
    events.drain(events.outbox)
    events.drain(events.table_sink, events.handler_sink)

    # d1 committed into a gap after the relay had stopped.
    everything = ["a1", "a2", "a3", "b1", "b2", "b3", "c1", "c2", "d1"]
    assert events.labels(events.topic) == everything
    assert events.latest() == ["a3", "b3", "c2", "d1"]
    assert events.journal() == ["a1", "a2", "a3", "b1", "c1", "c2", "d1"]
    assert len(letters(events, events.views)) == 2

    events.views.execute("DELETE FROM refused")
    events.ok("dead-letters", "retry", "--db", events.views.url, "--all", "--handler", "billing:handle")
    assert events.journal() == everything

    # The inbox still knows the ids that the first release claimed.
    events.ok("republish", "--db", events.app.url, "--from-id", 1, "--to-id", 3)
    events.drain(events.handler_sink)
    assert len(events.labels(events.topic)) == len(everything) + 3
    assert events.journal() == everything


def test_replay_copies_only_the_rest(events):
    load_file(events, "events.json")
    assert len(events.labels(events.copy)) == 1

    events.ok(*events.replay)

    assert events.labels(events.copy) == ["a1", "a2", "b1", "b2", "b3", "c1"]


def test_capture_and_its_mirror_go_on_from_a_half_done_snapshot(changes):
    load_file(changes, "changes.json")
    assert 0 < len(changes.changes("stock")) < 300
    earlier = changes.changes("customers")
    changes.shop.execute_all(
        "INSERT INTO customers (code, name, password) VALUES ('zz', 'New', 'hunter2')",
        "UPDATE stock SET id = 0 WHERE id = 1",
        "INSERT INTO documents VALUES (2, '[]')",
    )

    # Readers are upgraded first.
    changes.drain(changes.sink)
    assert changes.mirror.scalar("SELECT credit FROM customers WHERE code = 'ann'") == 99
    assert len(letters(changes, changes.mirror)) == 1
    changes.ok("dead-letters", "retry", "--db", changes.mirror.url, "--all")
    changes.drain(changes.cdc)
    changes.drain(changes.sink)

    # Its key holds text, so it gets a new snapshot, whose records are numbered. The other tables go on.
    again = [(code, "r") for code in changes.shop.column("SELECT code FROM customers WHERE code < 'zz'")]
    expected = sorted([*earlier, ("zz", "c"), *again], key=lambda each: each[0])
    # A chunk leaves the new row out if the stream brings it while that chunk is held.
    assert changes.changes("customers") in (expected, [*expected, ("zz", "r")])
    assert changes.changes("stock") == [(0, "c"), (1, "r"), (1, "d"), *((n, "r") for n in range(2, 301))]
    assert not any(
        b"hunter2" in (each.value or b"") for each in changes.topics.read(changes.topic("customers"))
    )
    changes.assert_mirrored("customers", CUSTOMER_COLUMNS)
    changes.assert_mirrored("stock")
    changes.assert_mirrored("documents")
    changes.ok(*changes.verify)


def test_status_shows_the_first_releases_reports(events, teardown):
    reports = []
    for file in ("events.json", "changes.json"):
        golden = golden_files.read(file)
        reports += json.loads(json.dumps(golden["reports"]).replace(golden["name"], events.name))
    golden_files.load_reports(events, reports, teardown)

    shown = [each for each in events.run("status", "--json").json()["relays"] if events.name in each["name"]]

    assert sorted(
        (each["kind"], each["state"], each["open_gaps"], each["dead_letters"], each["snapshots_due"])
        for each in shown
    ) == [
        ("cdc", "stopped", 0, 0, 1),
        ("outbox", "finished", 2, 0, 0),
        ("sink", "dead letters", 0, 1, 0),
        ("sink", "dead letters", 0, 2, 0),
        ("sink", "finished", 0, 0, 0),
    ]
    assert all(each["position"] for each in shown)
