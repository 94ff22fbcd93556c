"""The benchmark must refuse wrong output, and judge and report figures rightly. Speed is not tested."""

import sys
import zlib
from contextlib import closing
from xml.etree import ElementTree

import pytest

from scripts.bench import events, figures, report, shapes
from scripts.bench.arena import Arena
from scripts.bench.changes import Tables
from scripts.bench.figures import Figure, Sample, WrongOutput
from scripts.bench.topics import Output
from scripts.servers.errors import ServerError
from scripts.servers.process import ROOT

ONE, TWO, THREE = (b"%010d" % number for number in (1, 2, 3))


@pytest.fixture
def arena(mysql, kafka, tmp_path, teardown):
    return teardown.enter_context(closing(Arena(tmp_path, mysql, kafka, rows=3, repeats=1)))


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ([ONE, TWO], "2 of 3 events"),
        ([ONE, TWO, TWO, THREE], "Record 3 is event"),
        ([TWO, ONE, THREE], "Record 1 is event"),
        ([ONE, TWO + b"!", THREE], "differs"),
    ],
    ids=["lost", "doubled", "misordered", "altered"],
)
def test_wrong_events_are_refused(arena, topics, name, values, complaint):
    def record(value):
        event_id = b"00000000-0000-4000-8000-00" + value[:10]
        return {"key": b"k", "value": value, "headers": [("id", event_id), ("type", b"OrderPaid")]}

    with closing(Output(arena, [name])) as output:
        topics.write(name, map(record, values))

        with pytest.raises(WrongOutput, match=complaint):
            events.check(output, 3, sum(zlib.crc32(b"k" + value) for value in (ONE, TWO, THREE)))


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [([(1, 0)], "1 records of 1 keys"), ([(1, 0), (1, 0)], "2 records of 1"), ([(1, 0), (2, 9)], "differs")],
    ids=["lost", "doubled", "altered"],
)
def test_wrong_changes_are_refused(arena, topics, name, rows, complaint):
    tables = Tables(
        arena, name, shapes.Shape("Two columns", (shapes.ID, shapes.REVISION)), 2
    ).insert_in_bulk()
    change = b'{"op":"c","source":{"table":"t0"},"after":{"id":%d,"revision":%d}}'

    with closing(Output(arena, [name])) as output:
        topics.write(name, [{"key": b'{"id":%d}' % row[0], "value": change % row} for row in rows])

        with pytest.raises(WrongOutput, match=complaint):
            tables.check(output, "c")


@pytest.mark.parametrize(
    ("unit", "ours", "theirs", "lead", "met"),
    [
        ("records/s", Sample(300, 90), Sample(100), 3, True),
        ("records/s", Sample(150, 90), Sample(100), 1.5, False),
        ("records/s", Sample(300, 201), Sample(100), 3, False),
        ("ms", Sample(5), Sample(20), 4, True),
        ("ms", Sample(20), Sample(5), 0.25, False),
    ],
)
def test_target_is_met_only_by_lead_and_memory_together(unit, ours, theirs, lead, met):
    figure = Figure("Any", unit, 1, [ours], "Debezium", [theirs], least_lead=2, most_mb=200)

    assert (figure.lead, figure.met) == (lead, met)


def test_saved_results_replace_only_their_block_of_the_page(tmp_path):
    ours = [Sample(value, 80, 2, [1.8, 0.4, 0.8]) for value in (140_000, 170_000, 150_000)]
    figure = Figure("A <b> & c", "records/s", 1000, ours, "Debezium", [Sample(100_000, 900)], least_lead=2)
    figures.save(tmp_path / "results.json", {"outbox.drain": [figure]})
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- results -->\nStale\n<!-- end of results -->\nAfter\n")

    report.update_page(page, figures.load(tmp_path / "results.json"))

    text = page.read_text()
    assert text.startswith("Before\n") and text.endswith("After\n") and "Stale" not in text
    assert "150,000 records/s (140,000–170,000)" in text
    assert "| 1.50× | 80 / 900 | 1.5 (0.9 + 0.2 + 0.4) | ≥ 2×: **missed** |" in text
    assert {"A <b> & c", "1.5×"} <= set(ElementTree.parse(tmp_path / "page.svg").getroot().itertext())


def test_results_of_a_newer_format_are_refused(tmp_path):
    (tmp_path / "results.json").write_text('{"format": 3}')

    with pytest.raises(ServerError, match="format 3"):
        figures.load(tmp_path / "results.json")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_each_kind_of_race_runs_to_a_checked_result(relay, tmp_path):
    names = ["outbox.drain", "enqueue.targets", "cdc.narrow.snapshot", "sink.mixed", "tools.replay"]
    options = ("--rows", "2000", "--results", tmp_path / "results.json")

    result = relay.spawn(sys.executable, "-m", "scripts.bench", *names, *options, cwd=ROOT).wait(850)

    assert result.code == 0, result.output
    assert list(figures.load(tmp_path / "results.json")) == names
