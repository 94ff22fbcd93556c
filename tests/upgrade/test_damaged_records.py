"""Every golden record, spoilt in every part, is refused by the code that reads it. No server is needed."""

import json

import pytest

from relay.cdc.position import CapturePosition
from relay.core.errors import Stop
from relay.core.stored import LaterRelease
from relay.model.generation import SchemaTopic
from relay.poller.position import OutboxPosition
from relay.publish.position import Stored
from relay.sink.state import Published
from relay.telemetry.report import UnreadableReport, read_report
from relay.tools.replay.progress import Progress
from tests.upgrade import golden_files
from tests.upgrade.damage import damaged

EVENTS, CHANGES = golden_files.read("events.json"), golden_files.read("changes.json")
SOURCES = {"outbox": OutboxPosition, "cdc": CapturePosition, "replay": Progress}


def records(suffix):
    topics = EVENTS["topics"] | CHANGES["topics"]
    return [each for name in topics if name.endswith(suffix) for each in topics[name]["partitions"][0]]


def accepted(decode, text, spare):
    """The kinds of damage that pass. Any error but a stop fails the test."""
    decode(text.encode())
    passed = []
    for description, spoilt in damaged(text, spare=spare):
        try:
            decode(spoilt.encode())
        except Stop:
            continue
        passed.append(description)
    return passed


def read_position(value):
    return Stored.decode(value, "relay.x.position")


def test_damaged_position_is_refused():
    kinds = set()
    for record in records(".position"):
        kinds.add(json.loads(record["value"])["kind"])

        passed = accepted(read_position, record["value"], spare=("settings", "after"))

        # Every release leaves these out while it has none.
        optional = ("'file_created') is missing", ".stock') is missing")
        assert [each for each in passed if not each.endswith(optional)] == []
    assert kinds == set(SOURCES)


def test_damaged_record_of_the_schema_topic_is_refused():
    registry = SchemaTopic("relay.x.schema")
    for record in records(".schema"):
        key = record["key"].encode()

        passed = accepted(
            lambda value, key=key: registry.apply(key, value), record["value"], ("notes", "fills")
        )

        assert passed == []


def test_damaged_state_of_a_mirror_is_refused():
    rows = CHANGES["databases"]["mirror"]["_relay_mirrors"]["rows"]

    assert [accepted(Published.decode, row["published"]["bytes"], ("notes", "fills")) for row in rows] == [
        []
    ] * 4


def test_damaged_report_shows_as_unreadable():
    for record in filter(lambda each: each["value"], EVENTS["reports"] + CHANGES["reports"]):
        key = record["key"].encode()

        def decode(value, key=key):
            if isinstance(report := read_report(key, value, 0), UnreadableReport):
                raise Stop(report.last_error)

        passed = accepted(decode, record["value"], spare=("position", "snapshots"))

        assert [each for each in passed if each != "('records_per_second',) is 1.5"] == []


@pytest.mark.parametrize("nth", range(3))
def test_later_version_is_not_taken_for_damage(nth):
    """A position of `relay cdc` has three versions, one inside the other."""
    parts = records(f"{CHANGES['name']}_shop.position")[-1]["value"].split('"version":1')
    assert len(parts) == 4
    value = '"version":1'.join(parts[: nth + 1]) + '"version":99' + '"version":1'.join(parts[nth + 1 :])

    with pytest.raises(LaterRelease, match="format 99, from a later release"):
        read_position(value.encode())
