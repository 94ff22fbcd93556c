import re
from types import SimpleNamespace

import pytest

from relay.cdc.preflight import require_server
from relay.cdc.selection import Selection
from relay.cdc.settings import CaptureSettings
from relay.core.errors import Stop
from tests.stream.support import WITHOUT_GTIDS, insert


def test_all_findings_come_at_once_and_their_statements_are_enough(make_capture, own_mysql):
    wrong = {"binlog_row_metadata": "MINIMAL", "binlog_row_image": "NOBLOB", "binlog_format": "MIXED"}
    capture = make_capture(own_mysql(options=WITHOUT_GTIDS | wrong))
    capture.db.execute(insert(1))
    capture.url = capture.db.user("INSERT ON t")

    statements = re.findall(r"Run: (.*?;)", capture.stops())
    assert [each.split(" TO ")[0] for each in statements] == [
        "SET PERSIST binlog_format = 'ROW';",
        "SET PERSIST binlog_row_image = 'FULL';",
        "SET PERSIST binlog_row_metadata = 'FULL';",
        "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.*",
        f"GRANT SELECT ON `{capture.db.name}`.`t`",
        "GRANT SELECT ON performance_schema.metadata_locks",
    ]

    capture.db.execute_all(*statements)
    capture.drain()
    assert capture.changes() == [("r", 1)]


@pytest.mark.slow
def test_server_that_keeps_the_database_out_of_its_binlog_is_refused(make_capture, own_mysql, name):
    server = own_mysql(options={"binlog_ignore_db": name})
    capture = make_capture(server)
    assert f"binlog-ignore-db keeps {name} out of the binlog" in capture.stops()

    server.options |= {"binlog_ignore_db": "another"}
    server.restart()
    assert "can keep a TRUNCATE or an ALTER of a captured table out" in capture.stops()
    server.query(insert(1, table=f"{name}.t"))
    running = capture.start("--allow-binlog-filters")
    capture.wait_for(1)

    server.options |= {"binlog_ignore_db": None, "binlog_do_db": "another"}
    server.restart()
    assert f"binlog-do-db keeps {name} out of the binlog" in running.wait().last_words(1)

    server.options |= {"log_bin": None, "skip_log_bin": "ON", "binlog_do_db": None}
    server.restart()
    assert "It keeps no binlog" in capture.stops()


def test_mariadb_is_refused_without_other_advice():
    session = SimpleNamespace(place="The server", value=lambda _statement: "10.11.19-MariaDB-0+deb12u1-log")

    with pytest.raises(Stop, match=r"^The server is MariaDB .* Use MySQL 8\.0 or later\.$"):
        require_server(session, CaptureSettings(Selection("shop")))
