"""Stored things that are damaged or partly gone stop a command, and the fix that it prints works."""

import json
import random

import pytest
from kafka import TopicPartition

from tests.support.advice import paste, paste_sql
from tests.upgrade import golden_files
from tests.upgrade.damage import damaged
from tests.upgrade.golden_files import compact_json, load_file

PUBLISHED = ["a1", "a2", "a3", "b1", "b2", "b3", "c1", "d1"]


def slow(case):
    return pytest.param(case, marks=pytest.mark.slow)


def stop_of(pipeline, *command):
    return pipeline.run(*command).last_words(1)


def position_of(golden):
    """The name of the first relay's position topic, and its last value."""
    topic = min(name for name in golden["topics"] if name.endswith(".position"))
    return topic, golden["topics"][topic]["partitions"][0][-1]["value"]


def overwrite(pipeline, topic, value, key="position"):
    pipeline.topics.write(topic, [{"key": key.encode(), "value": value.encode()}])


def lose_records(pipeline, topic, before):
    """Kafka deletes records only where the policy allows it, which someone has changed for a while."""
    pipeline.ok("topics", "alter", topic, "--config", "cleanup.policy=compact,delete", "--yes")
    pipeline.topics.admin.delete_records({TopicPartition(topic, 0): before})
    pipeline.ok("topics", "alter", topic, "--config", "cleanup.policy=compact", "--yes")


def assert_catches_up(changes):
    changes.drain(changes.cdc)
    changes.drain(changes.sink)
    changes.assert_mirrored("stock")
    changes.assert_mirrored("customers", "code, name, credit, points")


def emptied(position):
    return compact_json(json.loads(position) | {"position": {}})


def test_outbox_goes_on_from_its_last_sound_position(events):
    topic, position = position_of(load_file(events, "events.json"))
    choices = [text for _, text in damaged(position, spare=["settings"])]

    for value in [emptied(position), *random.Random(1).sample(choices, 2)]:
        overwrite(events, topic, value)
        message = stop_of(events, *events.outbox, "--drain")
        assert f"The last record in {topic} is not a relay's position" in message
    paste(events.relay, message, "consume")
    events.drain(events.outbox)

    assert events.labels(events.topic) == PUBLISHED


def test_outbox_without_any_sound_position_never_starts_afresh(events):
    golden = load_file(events, "events.json")
    topic, position = position_of(golden)
    overwrite(events, topic, emptied(position))
    lose_records(events, topic, golden["topics"][topic]["ends"][0])

    paste(events.relay, stop_of(events, *events.outbox, "--drain"), "topics delete")

    assert "has run before" in stop_of(events, *events.outbox, "--drain")


def test_replay_goes_on_from_its_last_sound_position(events):
    golden = load_file(events, "events.json")
    [topic] = [name for name in golden["topics"] if ".replay-" in name and name.endswith(".position")]
    overwrite(events, topic, emptied(golden["topics"][topic]["partitions"][0][-1]["value"]))

    paste(events.relay, stop_of(events, *events.replay), "consume")
    events.ok(*events.replay)

    assert events.labels(events.copy) == ["a1", "a2", "b1", "b2", "b3", "c1"]


def test_capture_goes_on_from_its_last_sound_position(changes):
    topic, position = position_of(load_file(changes, "changes.json"))
    overwrite(changes, topic, emptied(position))

    assert "not a relay's position" in stop_of(changes, "position", "show", "--name", changes.relay_name)
    paste(changes.relay, stop_of(changes, *changes.cdc, "--drain"), "consume")
    changes.drain(changes.cdc)

    assert changes.changes("stock") == [(n, "r") for n in range(1, 301)]


def test_snapshot_cursor_that_is_no_key_is_repaired_by_a_new_snapshot(changes):
    topic, position = position_of(load_file(changes, "changes.json"))
    stored = json.loads(position)

    for after in ([], [None], [[1]]):
        stored["position"]["cursors"][changes.topic("stock")]["after"] = after
        overwrite(changes, topic, compact_json(stored))
        message = stop_of(changes, *changes.cdc, "--drain")
        assert "is not a key of that table" in message
    paste(changes.relay, message, "resnapshot")

    changes.ok("dead-letters", "retry", "--db", changes.mirror.url, "--all")
    assert_catches_up(changes)


@pytest.mark.parametrize("damage", ["oldest records", slow("mistyped note")])
def test_damaged_schema_topic_is_repaired_by_new_snapshots(changes, damage):
    golden = load_file(changes, "changes.json")
    topic = f"relay.{changes.relay_name}.schema"
    if damage == "oldest records":
        lose_records(changes, topic, 3)
        assert f"{topic} has lost some of its records" in stop_of(changes, *changes.sink, "--drain")
    else:
        last = golden["topics"][topic]["partitions"][0][-1]
        value = json.loads(last["value"]) | {"notes": {"revision": "7"}}
        overwrite(changes, topic, compact_json(value), last["key"])

    message = stop_of(changes, *changes.cdc, "--drain")
    paste(changes.relay, message, "topics delete")
    paste(changes.relay, message, "resnapshot")

    assert_catches_up(changes)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE _relay_mirrors SET published = '{}' WHERE table_name = 'documents'",
        slow("UPDATE _relay_mirrors SET phase = 'x' WHERE table_name = 'stock'"),
        slow("DROP TABLE _relay_mirrors"),
        "DROP TABLE _relay_offsets",
        slow("UPDATE _relay_version SET version = 0"),
    ],
)
def test_damaged_state_of_a_sink_is_repaired_by_the_printed_sql(changes, statement):
    load_file(changes, "changes.json")
    changes.mirror.execute(statement)

    paste_sql(changes.mirror, stop_of(changes, *changes.sink, "--drain"))

    changes.drain(changes.sink)
    changes.ok("dead-letters", "retry", "--db", changes.mirror.url, "--all")
    assert_catches_up(changes)
    changes.assert_mirrored("documents")


def test_damaged_dead_letter_can_be_given_up(events):
    load_file(events, "events.json")
    events.views.execute("UPDATE _relay_dead_letters SET record_headers = '[7]' WHERE NOT waiting")
    retry = ("dead-letters", "retry", "--db", events.views.url, "--all", "--handler", "billing:handle")

    paste(events.relay, stop_of(events, *retry), "dead-letters discard")
    events.ok(*retry)

    assert events.journal() == ["a1", "b1", "b3", "c1"]


def test_bad_reports_show_as_unhealthy_and_hide_no_other(events, teardown):
    reports = golden_files.read("events.json")["reports"]
    sound = json.loads(next(each["value"] for each in reports if each["key"].endswith('"finished"]')))
    faults = {
        "mistyped": {"at": "yesterday"},
        "later": {"version": 99},
        "odd-position": {"position": {"stream": 7}},
        "sound": {},
    }
    names = [f"{events.name}-{fault}" for fault in faults]
    reports = [
        {
            "key": compact_json([sound["kind"], name, "finished"]),
            "value": compact_json(sound | {"name": name} | fault),
        }
        for name, fault in zip(names, faults.values(), strict=True)
    ]
    golden_files.load_reports(events, [*reports, {"key": events.name, "value": "junk"}], teardown)

    def problems():
        shown = events.run("status", "--json", *names).json()["relays"]
        return {each["name"].removeprefix(f"{events.name}-"): each["problem"] for each in shown}

    found = problems()
    assert events.run("status", *names).code == 4
    assert (found["sound"], found["odd-position"]) == (None, None)
    assert "from a later release" in found["later"]
    paste(events.relay, found["mistyped"], "status")
    assert set(problems()) == {"later", "odd-position", "sound"}
