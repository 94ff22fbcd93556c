import re

import pytest


@pytest.mark.timeout(600)
def test_faults_break_no_promise_and_the_checker_would_tell(make_trial):
    trial = make_trial(seed=1)
    pipelines = trial.pipelines
    with trial.running():
        trial.inflict(8)
        pipelines.damage_mirror()

    assert trial.findings() == []

    with pipelines.source() as source:
        [(retained,)] = source.query("SELECT MAX(id) FROM outbox")
        source.query("INSERT INTO journal VALUES (-1, 1, 'never enqueued')")
        source.query("SET sql_log_bin = 0")
        source.query("UPDATE pages SET version = version + 1")
        source.query("DELETE FROM parcels LIMIT 1")
        source.query("INSERT INTO coins VALUES (1)")
    for process in ("handler-1", "handler-2"):
        pipelines.processes[process].kill()
    pipelines.relay.ok("republish", "--db", pipelines.source_url, "--from-id", str(retained))
    pipelines.model.execute("UPDATE applied SET id = id + 1e9, note = 'other' WHERE version = 1")
    pipelines.mirror.execute("UPDATE accounts SET note = UPPER(note)")
    pipelines.mirror.execute("UPDATE savings SET amount = amount + 1")
    trial.auditor.look(pipelines.mirror.connect())

    assert {re.sub(r" \d+, such as .*", "", line) for line in trial.findings()} == {
        "outbox topic: lost",
        "outbox topic: doubled",
        "change topic: lost",
        "page topic: lost",
        "handler: lost",
        "handler: misordered",
        "handler: altered",
        "mirror: accounts differs",
        "mirror: pages differs",
        "mirror: parcels differs",
        "mirror: coins differs",
        "mirror: savings differs",
        "fold of parcels: extra",
        "fold of coins: missing",
        "reader: torn",
    }
