"""A server's settings change no result, and what passes is told from what does not."""

from types import SimpleNamespace

import pymysql
import pytest

from relay.core.errors import Retry, Stop
from relay.mysql.database import Database
from relay.mysql.errors import translate
from relay.mysql.server import require_mysql_8
from relay.sink.runtime.preflight import OLDEST_MYSQL
from relay.sink.target import TargetConnection
from tests.sink.pipelines import Mirror


def test_unusual_defaults_spoil_no_mirror_and_hide_no_damage(own_mysql, make_db, relay, kafka, topics, name):
    server = own_mysql()
    source, target = make_db(server=server), make_db("target", server=server)
    source.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT, c INT)",
        "INSERT INTO t VALUES (1, 1, 1, 1), (2, 2, 2, 2), (3, 3, 3, 3), (4, 4, 4, 4)",
    )
    server.query(
        "SET GLOBAL sql_select_limit = 3, max_join_size = 5, completion_type = 'RELEASE', "
        "sql_safe_updates = ON, autocommit = OFF, sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'"
    )
    mirror = Mirror(relay, source, target, kafka, topics, name)

    assert "Trying again" not in mirror.sync().stderr

    mirror.assert_equal()
    target.execute("UPDATE t SET c = 0 WHERE id = 4")
    result = relay.run("verify", "--source", source.url, "--target", target.url, "--wait", "0")
    assert (result.code, '{"id":4} in c' in result.stdout) == (4, True)


@pytest.mark.slow
def test_statement_is_refused_exactly_where_the_server_would_hang_up(own_mysql, make_db):
    limit = 1 << 20
    target = TargetConnection(
        Database.from_url(make_db(server=own_mysql(options={"max_allowed_packet": limit})).url)
    )

    target.write(b"DO 1".ljust(limit - 2))
    with pytest.raises(Stop, match=f"max_allowed_packet = {2 * limit}"):
        target.write(b"DO 1".ljust(limit - 1))
    with pytest.raises((Retry, Stop)):
        target.session.execute(b"DO 1".ljust(limit - 1))


@pytest.mark.parametrize("code", [1184, 1637, 3058, 3100, 9001, 9002, 9004])
def test_failover_and_overload_pass(code):
    assert isinstance(translate(pymysql.OperationalError(code, "Not now"), "MySQL"), Retry)


def test_target_that_lacks_invisible_columns_is_refused():
    def server(version):
        return SimpleNamespace(place="MySQL", value=lambda _: version)

    for version in ("8.0.23", "8.0.36-28", "8.4.0-log", "9.6.0"):
        require_mysql_8(server(version), OLDEST_MYSQL)
    with pytest.raises(Stop, match=r"8\.0\.23 or later"):
        require_mysql_8(server("8.0.22-log"), OLDEST_MYSQL)
