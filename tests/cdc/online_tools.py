"""Runs the real pt-online-schema-change, and replays the statements of gh-ost."""

import shutil
import subprocess
from urllib.parse import unquote, urlparse


def pt_online_schema_change(db, table, alter, *options):
    program = shutil.which("pt-online-schema-change")
    assert program, "pt-online-schema-change is missing. On Debian, run: apt-get install percona-toolkit"
    url = urlparse(db.url)
    dsn = f"h={url.hostname},P={url.port},u={url.username},p={unquote(url.password)},D={db.name},t={table}"
    quiet = [
        "--no-version-check",
        "--recursion-method=none",
        "--no-check-alter",
    ]
    command = [program, "--execute", *quiet, *options, "--alter", alter, dsn]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


class GhOst:
    """The statements that gh-ost's applier writes to the binlog, in its order, for an atomic cut-over."""

    def __init__(self, db, table, mark="/* gh-ost */ "):
        self.db, self.mark = db, mark
        self.table, self.ghost, self.log, self.old = (
            f"`{db.name}`.`{each}`" for each in (table, *(f"_{table}_{end}" for end in ("gho", "ghc", "del")))
        )

    def prepare(self, alter):
        self.db.execute_all(
            f"create {self.mark}table {self.log} (id bigint auto_increment primary key, hint varchar(64))",
            f"create {self.mark}table {self.ghost} like {self.table}",
            f"alter {self.mark}table {self.ghost} {alter}",
            f"alter {self.mark}table {self.ghost} AUTO_INCREMENT=100",
            f"insert {self.mark}into {self.log} (hint) values ('state')",
        )
        return self

    def swap(self):
        ours, theirs = (
            [row[0] for row in self.db.query(f"SHOW COLUMNS FROM {each}")]
            for each in (self.table, self.ghost)
        )
        shared = ", ".join(f"`{each}`" for each in ours if each in theirs)
        self.db.execute_all(
            "SET @mode = @@sql_mode, sql_mode = CONCAT(@@global.sql_mode, ',NO_AUTO_VALUE_ON_ZERO')",
            f"insert {self.mark}ignore into {self.ghost} ({shared}) (select {shared} from {self.table})",
            "SET sql_mode = @mode",
            f"create {self.mark}table {self.old} (id int auto_increment primary key) "
            "comment='ghost-cut-over-sentry'",
            f"drop {self.mark}table if exists {self.old}",
            f"rename {self.mark}table {self.table} to {self.old}, {self.ghost} to {self.table}",
            f"drop {self.mark}table if exists {self.log}",
            f"drop {self.mark}table if exists {self.old}",
        )
