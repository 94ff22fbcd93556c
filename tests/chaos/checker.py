"""Compares what committed with what arrived. It uses none of the product's code."""

import json
from collections import Counter, defaultdict

from tests.chaos import folding
from tests.chaos.tables import FOLDED, MAY_BE_READ_AGAIN, NEWEST_PAGES
from tests.chaos.workload import PASSES


def compare(place, committed, arrived):
    """Both are lists of (account, version, note), `arrived` in the order of arrival."""
    notes = {(account, version): note for account, version, note in committed}
    counts = Counter((account, version) for account, version, _ in arrived)
    versions = defaultdict(list)
    for account, version in counts:
        versions[account].append(version)
    faults = {
        "lost": [change for change in notes if change not in counts],
        "invented": [change for change in counts if change not in notes],
        "doubled": [change for change, count in counts.items() if count > 1],
        "misordered": [account for account, seen in versions.items() if seen != sorted(seen)],
        "altered": [change for change in arrived if notes.get(change[:2], change[2]) != change[2]],
    }
    return _describe(place, faults)


def _describe(place, faults):
    return [f"{place}: {kind} {len(found)}, such as {found[0]}" for kind, found in faults.items() if found]


def differing_mirrors(pipelines, tables):
    def content(db, table):
        if not db.query("SHOW TABLES LIKE %s", [table]):
            return None
        # The mirror of a table without a key has invisible columns of its own.
        columns = [row[:2] for row in db.query(f"SHOW COLUMNS FROM {table}") if "INVISIBLE" not in row[-1]]
        return columns, Counter(db.query(f"SELECT * FROM {table}"))

    with pipelines.source() as source:
        return [
            f"mirror: {table} differs"
            for table in tables
            if content(source, table) != content(pipelines.mirror, table)
        ]


def findings(pipelines, workload, tables):
    with pipelines.source() as source:
        committed = source.query("SELECT account, version, note FROM journal")
    # The writers' own memory vouches for the journal.
    assert set(workload.acknowledged) <= set(committed), "MySQL lost a commit"
    assert not workload.rolled_back & set(committed), "MySQL kept a rollback"

    events = [json.loads(record.value) for record in pipelines.read(pipelines.outbox_topic)]
    rows = [json.loads(record.value)["after"] for record in pipelines.read(pipelines.accounts_topic)]
    arrivals = {
        "outbox topic": [(event["account"], event["version"], event["note"]) for event in events],
        "change topic": [(row["id"], row["version"], row["note"]) for row in rows],
        "handler": pipelines.model.query("SELECT account, version, note FROM applied ORDER BY id"),
    }
    found = [line for place, arrived in arrivals.items() for line in compare(place, committed, arrived)]
    found += _page_findings(pipelines, workload) + _fold_findings(pipelines)
    return found + differing_mirrors(pipelines, tables)


def _fold_findings(pipelines):
    found = []
    for table, records in pipelines.read_tables(FOLDED).items():
        columns = FOLDED[table]
        with pipelines.source() as source:
            rows = source.query(f"SELECT `{'`, `'.join(columns)}` FROM {table}")
        assert records, f"Nothing was written to {table}"
        faults = folding.faults(records, columns, rows, may_be_read_again=table in MAY_BE_READ_AGAIN)
        found += _describe(f"fold of {table}", faults)
    return found


def _page_findings(pipelines, workload):
    with pipelines.source() as source:
        newest = source.query(NEWEST_PAGES)
    assert 0 < workload.sweeps * PASSES <= newest[0][1], "MySQL lost a sweep, or none ran"

    committed = [(page, each, f"{page}/{each}") for page, last, _ in newest for each in range(1, last + 1)]
    rows = [json.loads(record.value)["after"] for record in pipelines.read(pipelines.pages_topic)]
    found = compare("page topic", committed, [(row["id"], row["version"], row["note"]) for row in rows])
    return found + ["mirror: pages differs"] * (pipelines.mirror.query(NEWEST_PAGES) != newest)
