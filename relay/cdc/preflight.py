"""What change capture needs of its server. The checks only read, and report all that they find."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pymysql.constants import ER

from relay.binlog.position import binlog_status
from relay.cdc.settings import CaptureSettings
from relay.core.errors import Busy, Stop
from relay.model.schema import TableName
from relay.mysql.catalog import read_probe
from relay.mysql.errors import Refused
from relay.mysql.metadata_locks import LocksHidden, require_complete_list
from relay.mysql.server import current_account, require_mysql_8
from relay.mysql.session import Row, Session, quote

log = logging.getLogger(__name__)

# The value needed, and what goes wrong without it.
_SETTINGS = {
    "binlog_format": ("ROW", "its binlog holds statements and not rows"),
    "binlog_row_image": ("FULL", "its binlog leaves columns out"),
    "binlog_row_metadata": ("FULL", "its binlog has no column names"),
    "log_bin_use_v1_row_events": ("OFF", "its binlog has an old format"),
}
_VARIABLES = (
    *_SETTINGS,
    *("log_bin", "log_slave_updates", "log_replica_updates", "read_only", "server_id", "gtid_mode"),
    *("binlog_expire_logs_seconds", "binlog_expire_logs_auto_purge"),
)
_PROBES = {"REPLICATION SLAVE": "SHOW BINLOG EVENTS LIMIT 1", "REPLICATION CLIENT": "SHOW BINARY LOGS"}
_DENIED = (ER.SPECIFIC_ACCESS_DENIED_ERROR, ER.TABLEACCESS_DENIED_ERROR, ER.COLUMNACCESS_DENIED_ERROR)
_LOCK_WAIT_MS = 20
_SHORT_RETENTION = 86400


@dataclass(frozen=True)
class Finding:
    problem: str
    # SQL that ends in a semicolon, or a sentence.
    fix: str
    # Otherwise it is advice.
    fatal: bool = True

    def __str__(self) -> str:
        return f"{self.problem} {'Run: ' if self.fix.endswith(';') else ''}{self.fix}"


def findings(session: Session, tables: Sequence[TableName], settings: CaptureSettings) -> list[Finding]:
    """`tables` are those to capture. On a server that no setting can make ready, it stops."""
    require_mysql_8(session)
    variables = _variables(session)
    snapshots = settings.snapshots
    return [
        *_settings(variables),
        *_replication(session, variables),
        *_filters(session, tables, settings),
        *_grants(
            session, tables if snapshots else [], needs_locks=snapshots and variables["gtid_mode"] != "ON"
        ),
        *_advice(variables),
    ]


def require(
    session: Session, tables: Sequence[TableName], settings: CaptureSettings, extra: Sequence[Finding] = ()
) -> None:
    _report(session, [*findings(session, tables, settings), *extra])


def require_whole_binlog(session: Session, tables: Sequence[TableName], settings: CaptureSettings) -> None:
    """A restart or a failover can bring settings that leave changes out, and the stream would not show it."""
    _report(session, [*_replication(session, _variables(session)), *_filters(session, tables, settings)])


def _report(session: Session, found: list[Finding]) -> None:
    if fatal := [str(finding) for finding in found if finding.fatal]:
        listed = fatal if len(fatal) == 1 else [f"({number}) {text}" for number, text in enumerate(fatal, 1)]
        raise Stop(f"{session.place} is not ready for change capture. {' '.join(listed)}")
    for finding in found:
        log.warning("%s: %s", session.place, finding)


def _variables(session: Session) -> dict[str, str]:
    return dict(session.rows("SHOW GLOBAL VARIABLES WHERE variable_name IN %s", [_VARIABLES]))


def _settings(variables: dict[str, str]) -> Iterator[Finding]:
    if variables["log_bin"] != "ON":
        yield Finding("It keeps no binlog.", "Remove skip-log-bin from its settings, and restart it.")
    if variables["server_id"] == "0":
        yield Finding("It has server_id=0, so it sends its binlog to nobody.", "SET PERSIST server_id = 1;")
    for name, (needed, effect) in _SETTINGS.items():
        if (found := variables.get(name, needed)) != needed:
            yield Finding(f"It has {name}={found}, so {effect}.", f"SET PERSIST {name} = '{needed}';")


def _replication(session: Session, variables: dict[str, str]) -> Iterator[Finding]:
    name = "log_replica_updates" if "log_replica_updates" in variables else "log_slave_updates"
    if variables[name] == "ON" or variables["log_bin"] != "ON":
        return
    channels = _rows(session, "SHOW REPLICA STATUS") or _rows(session, "SHOW SLAVE STATUS")
    if channels or variables["read_only"] == "ON":
        yield Finding(
            f"It is a replica with {name}=OFF, so its binlog lacks the changes that it replicates.",
            f"Set {name}=ON and restart it, or point --db at the primary.",
        )


def _filters(session: Session, tables: Sequence[TableName], settings: CaptureSettings) -> Iterator[Finding]:
    try:
        status = binlog_status(session)
    except Stop:
        return  # The missing grant or binlog has its own finding.
    databases = {database for database, _ in tables}
    only, ignored = (set(filter(None, names.split(","))) for names in status[2:4])
    option, left_out = (
        ("binlog-do-db", databases - only) if only else ("binlog-ignore-db", databases & ignored)
    )
    if left_out:
        yield Finding(
            f"Its {option} keeps {', '.join(sorted(left_out))} out of the binlog.",
            f"Remove {option} from its settings, and restart it.",
        )
    elif (only or ignored) and not settings.allows_filters:
        yield Finding(
            f"Its {option} can keep a TRUNCATE or an ALTER of a captured table out of the binlog, "
            "since it judges DDL by the session's default database.",
            f"Remove {option} from its settings, and restart it. Or give --allow-binlog-filters, "
            "if every session runs USE with a logged database before such DDL.",
        )


def _grants(session: Session, tables: Sequence[TableName], *, needs_locks: bool) -> Iterator[Finding]:
    user = current_account(session)
    if missing := [privilege for privilege, probe in _PROBES.items() if is_denied(session, probe)]:
        yield Finding("The user may not read the binlog.", f"GRANT {', '.join(missing)} ON *.* TO {user};")
    unreadable = [name for name in tables if is_denied(session, read_probe(name, _LOCK_WAIT_MS))]
    if unreadable:
        yield Finding(
            "The user may not read every table for its snapshot.",
            " ".join(f"GRANT SELECT ON {quote(*name)} TO {user};" for name in unreadable),
        )
    if needs_locks:
        try:
            require_complete_list(session)
        except LocksHidden as hidden:
            yield Finding(
                f"Without GTIDs a snapshot has to see commits in flight. {hidden.cause}", hidden.fix
            )


def _advice(variables: dict[str, str]) -> Iterator[Finding]:
    seconds = int(variables["binlog_expire_logs_seconds"])
    if 0 < seconds < _SHORT_RETENTION and variables.get("binlog_expire_logs_auto_purge") != "OFF":
        yield Finding(
            f"It keeps binlogs for {seconds} s, so a longer outage of the relay needs a new snapshot.",
            "SET PERSIST binlog_expire_logs_seconds = 604800;",
            fatal=False,
        )
    if variables["gtid_mode"] != "ON":
        yield Finding(
            f"It has gtid_mode={variables['gtid_mode']}, so the relay cannot follow a failover.",
            "Turn GTIDs on if it has replicas that may be promoted.",
            fatal=False,
        )


def is_denied(session: Session, probe: str) -> bool:
    try:
        session.execute(probe)
    except Refused as error:
        return error.code in _DENIED
    except Busy:
        pass  # MySQL checks a table's privileges before it waits for the table.
    return False


def _rows(session: Session, statement: str) -> Sequence[Row]:
    """No rows where this version lacks the statement, or the user the grant."""
    try:
        return session.rows(statement)
    except Refused:
        return ()
