import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE, Popen

import psutil
import pytest

from scripts.servers import cache, server
from scripts.servers.errors import ServerError
from scripts.servers.mysql import MySQL
from scripts.servers.process import HOST, Process, free_port


def test_servers_listen_on_loopback_only(mysql, kafka):
    connections = [one for pid in (mysql.pid, kafka.pid) for one in psutil.Process(pid).net_connections()]

    assert {one.laddr.ip for one in connections if one.status == psutil.CONN_LISTEN} == {HOST}


def test_server_moves_from_a_port_that_is_taken_as_it_starts(own_mysql, monkeypatch):
    with socket.create_server((HOST, 0)) as stranger:
        taken = stranger.getsockname()[1]
        offers = iter([taken, free_port(taken)])
        monkeypatch.setattr(server, "free_port", lambda _: next(offers))

        mysql = own_mysql()

        assert mysql.query("SELECT @@port") == [(mysql.port,)] != [(taken,)]


def test_killed_server_comes_back_on_its_port_with_its_data(own_mysql):
    mysql = own_mysql()
    mysql.query("CREATE DATABASE kept")
    port = mysql.port

    mysql.kill()
    again = MySQL(mysql.directory).start()

    assert (again.port, again.query("SHOW DATABASES LIKE 'kept'")) == (port, [("kept",)])


def test_server_that_cannot_start_says_why(own_mysql):
    with pytest.raises(ServerError, match="unknown variable 'no_such_setting"):
        own_mysql(options={"no_such_setting": 1})


def test_stranger_that_was_given_a_recorded_pid_is_left_alone(tmp_path):
    with Popen([sys.executable, "-c", "print(input())"], stdin=PIPE, stdout=PIPE) as stranger:
        (tmp_path / "old.process").write_text(json.dumps({"pid": stranger.pid, "birth": 1.0}))

        Process(tmp_path, "old").stop()

        assert stranger.communicate(b"alive\n", timeout=60)[0] == b"alive\n"


def test_cache_builds_once_for_racing_callers_and_forgets_a_broken_build(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CACHE", tmp_path)
    builds = []

    def broken(directory):
        (directory / "half").touch()
        raise ServerError("The network went away.")

    with pytest.raises(ServerError):
        cache.cached("tool", 1, broken)
    with ThreadPoolExecutor(8) as pool:
        found = set(pool.map(lambda _: cache.cached("tool", 1, builds.append), range(8)))

    assert list(found) == builds
    assert not (builds[0] / "half").exists()
