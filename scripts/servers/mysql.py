"""A real MySQL server on loopback."""

import os
import secrets
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pymysql

from scripts.servers.cache import cached, conda_program
from scripts.servers.errors import ServerError
from scripts.servers.process import HOST
from scripts.servers.server import Server

VERSIONS = {"8.0": "8.0.33", "8.4": "8.4.2", "9": "9.6.0"}
DEFAULT_VERSION = os.environ.get("TEST_MYSQL_VERSION") or "8.4"
USER = "root"
PASSWORD = "local-secret"

DEFAULTS: dict[str, object] = {
    "bind_address": HOST,
    "mysqlx": "OFF",
    "socket": "mysql.sock",  # Relative, since a socket's path is limited to about 100 bytes.
    "skip_name_resolve": "ON",
    "character_set_server": "utf8mb4",  # As in Oracle's builds; conda-forge's default is utf8mb3.
    "collation_server": "utf8mb4_0900_ai_ci",
    "log_bin": "binlog",
    "relay_log": "relaylog",
    "binlog_row_metadata": "FULL",
    "gtid_mode": "ON",
    "enforce_gtid_consistency": "ON",
    "max_connections": 1000,
    "max_connect_errors": 1_000_000,
}
# Still survives a killed process, though not a power cut.
WITHOUT_FSYNC: dict[str, object] = {
    "sync_binlog": 0,
    "innodb_flush_log_at_trx_commit": 2,
    "innodb_flush_method": "nosync",
    "innodb_doublewrite": "OFF",
    "innodb_use_native_aio": "OFF",
    "innodb_log_writer_threads": "OFF",
}
FIXED_AT_INITIALISATION = ("lower_case_table_names", "innodb_page_size")


def program(name: str, version: str = DEFAULT_VERSION) -> Path:
    return conda_program(f"mysql-server={VERSIONS.get(version, version)}", name)


class MySQL(Server):
    """`options` are my.cnf settings, read at each start; None removes one of our defaults."""

    host = HOST
    user = USER
    password = PASSWORD

    def __init__(
        self,
        directory: Path | str,
        *,
        version: str = DEFAULT_VERSION,
        options: Mapping[str, object] | None = None,
        port: int | None = None,
        throwaway: bool = True,
    ) -> None:
        super().__init__(directory, ["mysql"], {"mysql": port})
        self.version = VERSIONS.get(version, version)
        self.options = {**DEFAULTS, **(WITHOUT_FSYNC if throwaway else {})}
        self.options.update({key.replace("-", "_"): value for key, value in (options or {}).items()})
        self.data = self.directory / "data"

    @property
    def port(self) -> int:
        return self.ports["mysql"]

    def url(
        self, database: str = "", *, user: str = USER, password: str = PASSWORD, port: int | None = None
    ) -> str:
        login = f"{quote(user, safe='')}:{quote(password, safe='')}"
        return f"mysql+pymysql://{login}@{HOST}:{port or self.port}/{quote(database, safe='')}"

    def connect(self, database: str | None = None, **options: Any) -> "pymysql.Connection[Any]":
        settings: dict[str, Any] = {"user": USER, "password": PASSWORD, "autocommit": True, **options}
        return pymysql.connect(host=HOST, port=self.port, database=database, **settings)

    def query(self, sql: str, args: Sequence[object] | None = None) -> list[tuple[Any, ...]]:
        """Run one statement as root, on a connection of its own."""
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(sql, args)
            return list(cursor.fetchall())

    def follow(self, source: "MySQL") -> None:
        """Become a read-only GTID replica of `source`."""
        self.query(
            "CHANGE REPLICATION SOURCE TO SOURCE_HOST=%s, SOURCE_PORT=%s, SOURCE_USER=%s, SOURCE_PASSWORD=%s,"
            " SOURCE_AUTO_POSITION=1, SOURCE_CONNECT_RETRY=1, SOURCE_RETRY_COUNT=86400,"
            " GET_SOURCE_PUBLIC_KEY=1",
            (HOST, source.port, USER, PASSWORD),
        )
        self.query("START REPLICA")
        self.query("SET GLOBAL super_read_only = ON")

    def catch_up(self, source: "MySQL", timeout: int = 60) -> None:
        [(executed,)] = source.query("SELECT @@gtid_executed")
        if self.query("SELECT WAIT_FOR_EXECUTED_GTID_SET(%s, %s)", (executed, timeout)) != [(0,)]:
            raise ServerError(f"The replica did not catch up in {timeout} s. See {self.processes[0].log}.")

    def promote(self) -> None:
        for statement in ("STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL read_only = OFF"):
            self.query(statement)

    def _launch(self, detach: bool) -> None:
        if not self.data.exists():
            fresh = shutil.copytree(self._template(), self.directory / "copying", dirs_exist_ok=True)
            Path(fresh).rename(self.data)
        settings = {"server_id": self.port, **self.options, "port": self.port, "datadir": self.data}
        config = self.directory / "my.cnf"
        lines = (f'{key}="{value}"\n' for key, value in settings.items() if value is not None)
        config.write_text("[mysqld]\n" + "".join(lines))
        [process] = self.processes
        process.spawn(self._mysqld(f"--defaults-file={config}"), detach=detach)
        process.wait_until(lambda: "ready for connections" in process.output())

    def _mysqld(self, *arguments: str) -> list[str]:
        as_root = ["--user=root"] if os.geteuid() == 0 else []
        return [str(program("mysqld", self.version)), *arguments, *as_root]

    def _template(self) -> Path:
        """An initialised data directory. Copying one is many times quicker than making one."""
        fixed = [f"--{key}={self.options[key]}" for key in FIXED_AT_INITIALISATION if key in self.options]

        def initialise(directory: Path) -> None:
            accounts = directory / "accounts.sql"
            accounts.write_text(
                f"CREATE USER '{USER}'@'%' IDENTIFIED BY '{PASSWORD}';\n"
                f"GRANT ALL ON *.* TO '{USER}'@'%' WITH GRANT OPTION;\n"
                f"ALTER USER 'root'@'localhost' IDENTIFIED BY '{secrets.token_hex()}';\n"
            )
            command = self._mysqld(
                *("--no-defaults", "--initialize-insecure", "--skip-log-bin", "--innodb-flush-method=nosync"),
                *("--innodb-redo-log-capacity=8M", "--innodb-doublewrite=OFF", *fixed),
                f"--datadir={directory / 'data'}",
                f"--init-file={accounts}",
            )
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                raise ServerError(f"MySQL {self.version} could not initialise:\n{result.stderr}")
            (directory / "data" / "auto.cnf").unlink()  # Each copy must draw its own server_uuid.

        return cached(f"mysql-template-{self.version}", (fixed, PASSWORD), initialise) / "data"
