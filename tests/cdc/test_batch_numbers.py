"""The header `batch` orders the records of all partitions, and shows where source transactions end."""

import json
from collections import defaultdict

import pytest

from tests.stream.support import TABLE, fill, insert, prepare
from tests.support.advice import paste
from tests.support.topics import headers
from tests.support.waiting import wait_until

LARGE = 25_000
AT_LEAST_ONCE = "--delivery", "at-least-once"


def batches(cdc, *tables):
    """In order of number: the number, the span's start or None, and the GTIDs or "r" of the records."""
    found = defaultdict(set)
    for table in tables:
        last = {}
        for record in cdc.topics.read(cdc.topic(table)):
            version, number, *span = map(int, headers(record)["batch"].split())
            assert version == 1
            assert number >= last.get(record.partition, 0)
            last[record.partition] = number
            value = json.loads(record.value)
            found[number, next(iter(span), None)].add("r" if value["op"] == "r" else value["source"]["gtid"])
    assert len({number for number, _ in found}) == len(found), "a batch has two marks"
    return [(*mark, found[mark]) for mark in sorted(found, key=lambda mark: mark[0])]


def span_ends(cdc):
    records = cdc.topics.read(cdc.schema_topic)
    return [json.loads(each.value)["batch"] for each in records if each.key == b"span end"]


def commit_points(cdc, *tables):
    """The source transactions that a sink would commit together, as the manual tells it to."""
    ends, groups, open_span = span_ends(cdc), [], None
    for number, span_start, gtids in batches(cdc, *tables):
        if open_span is None or any(open_span <= end < number for end in ends):
            groups.append(set())
            assert span_start in (None, number)
        else:
            assert span_start == open_span or (span_start is None and number in ends)
        groups[-1] |= gtids - {"r"}
        open_span = span_start
    assert open_span is None or open_span <= ends[-1]
    assert sum(map(len, groups)) == len(set().union(*groups)), "a transaction is torn"
    return [group for group in groups if group]


def test_backlog_of_any_transactions_is_cut_only_between_them(cdc, db):
    db.execute_all(TABLE, "CREATE TABLE u LIKE t", insert(-1))
    cdc.drain("--partitions", "3")
    db.execute_all(fill(LARGE), "BEGIN", fill(LARGE, table="u"), insert(-2), "COMMIT")
    for first in range(100_000, 112_000, 3000):
        db.execute(fill(3000, first=first))
    db.execute(f"XA COMMIT {prepare(db, 'x', fill(LARGE, first=200_000), insert(-3, table='u'))}")

    cdc.drain()

    groups = commit_points(cdc, "t", "u")
    assert sum(map(len, groups)) == 7
    assert [len(group) for group in groups[:2]] == [1, 1], "one span runs on into the next transaction"
    assert len(span_ends(cdc)) == 3
    assert cdc.generation("t")["numbered"]
    assert cdc.position()["version"] == 3


def stop_inside_a_transaction(cdc, db):
    """Returns the message. The relay has published a row of `t`, but not the bad one that follows it."""
    db.execute_all(TABLE, "CREATE TABLE u LIKE t")
    cdc.drain()
    db.execute_all("BEGIN", insert(1), "SET binlog_row_image = MINIMAL", insert(1, table="u"), "COMMIT")
    message = cdc.refusal()
    [(number, span_start, _)] = batches(cdc, "t")
    assert (span_start, span_ends(cdc)) == (number, [])
    return message


def test_next_leader_announces_the_end_of_a_span_that_has_no_more_records(cdc, db, relay):
    paste(relay, stop_inside_a_transaction(cdc, db), "skip")

    cdc.drain()

    [end] = span_ends(cdc)
    assert end > batches(cdc, "t")[0][0]
    assert "span_start" not in cdc.position()


@pytest.mark.slow
def test_span_ends_and_numbers_grow_after_the_position_is_lost(cdc, db):
    stop_inside_a_transaction(cdc, db)
    cdc.topics.delete(cdc.position_topic)
    cdc.resnapshot("--all")

    cdc.drain()

    before, snapshot = batches(cdc, "t")
    [end] = span_ends(cdc)
    assert before[0] < end <= snapshot[0]
    assert snapshot[1:] == (None, {"r"})


def test_only_text_keys_get_a_new_generation_when_numbering_starts_or_ends(cdc, db):
    keys = {
        "number": "id INT PRIMARY KEY",
        "word": "id CHAR(3) PRIMARY KEY",
        "prefix": "id BLOB, PRIMARY KEY (id(1))",
    }
    for table, key in keys.items():
        db.execute_all(f"CREATE TABLE {table} ({key})", insert(1, table=table))

    def drain(*options):
        cdc.drain(*options)
        return {table: (each["number"], each["numbered"]) for table, each in cdc.generations().items()}

    first = drain(*AT_LEAST_ONCE)
    assert drain("--snapshot", "never") == first
    db.execute(insert(2, table="number"))
    second = drain()
    third = drain(*AT_LEAST_ONCE)

    assert [numbered for _, numbered in first.values()] == [False] * 3
    assert third["number"] == second["number"] == first["number"]
    assert ["batch" in headers(each) for each in cdc.topics.read(cdc.topic("number"))] == [False, True]
    for table in "word", "prefix":
        assert first[table][0] < second[table][0] < third[table][0]
        assert (second[table][1], third[table][1]) == (True, False)
    assert cdc.position()["version"] == 1


@pytest.mark.slow
def test_span_goes_on_after_its_relay_is_killed(cdc, db):
    db.execute(TABLE)
    cdc.drain()
    db.execute(fill(300_000))
    leader = cdc.start()
    wait_until(lambda: "span_start" in cdc.position(), "a part of the transaction", interval=0)
    leader.kill()

    cdc.drain()

    assert len(commit_points(cdc, "t")) == len(span_ends(cdc)) == 1
