"""`relay doctor` names the grants without which a mirror runs, but lacks something."""

import pytest

from tests.ops.test_doctor import findings
from tests.support.advice import paste_sql


def grant_warnings(relay, *arguments):
    code, found = findings(relay, *arguments)
    assert code == 0, found
    return [text for text in found if "GRANT" in text]


@pytest.mark.slow
def test_grants_for_views_and_for_naming_a_blocker_are_asked_for(mirror, relay, db, target):
    db.execute_all("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE VIEW v AS SELECT id FROM t")
    mirror.capture()
    reader = db.user(f"SELECT ON {db.name}.*", "REPLICATION SLAVE, REPLICATION CLIENT ON *.*")
    mirror.url = target.user(
        f"SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, ALTER, TRIGGER ON {target.name}.*"
    )
    commands = [*mirror.cdc, "--db", reader], mirror.arguments()

    found = [text for command in commands for text in grant_warnings(relay, *command)]

    for text, grant in zip(found, ["SHOW VIEW", "CREATE VIEW", "metadata_locks"], strict=True):
        assert grant in text
        paste_sql(db, text)
    assert [grant_warnings(relay, *command) for command in commands] == [[], []]
