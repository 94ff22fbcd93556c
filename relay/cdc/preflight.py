"""The checks of `relay cdc`, which both its start and `relay doctor` run."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from pymysql.constants import ER

from relay.binlog.position import binlog_status
from relay.cdc import inventory
from relay.cdc.exclusions.guard import Exclusions
from relay.cdc.opening import require_both_topics, require_usable_cursors
from relay.cdc.outbox.routing import event_columns, require_no_poller
from relay.cdc.position import CapturePosition
from relay.cdc.privacy_checks import check_privacy
from relay.cdc.selection import Selection, qualified
from relay.cdc.settings import CaptureSettings
from relay.cdc.shape_checks import check_shapes
from relay.core.checks import Check, enforce, fault
from relay.core.errors import BadInput, Busy, Stop
from relay.model.generation import SchemaTopic
from relay.model.patterns import has_wildcard
from relay.model.schema import TableName
from relay.mysql.catalog import read_probe, read_schema
from relay.mysql.errors import Refused
from relay.mysql.metadata_locks import LocksHidden, require_complete_list
from relay.mysql.server import current_account, require_mysql_8
from relay.mysql.session import Row, Session, quote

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
# Two swapped letters in a name of five are this similar.
_NEAR_NAME = 0.8
_fault = partial(fault, "capture")


def check_server(session: Session, settings: CaptureSettings) -> Iterator[Check]:
    """The first list, which needs no Kafka. It runs once, when the process starts."""
    require_mysql_8(session)
    tables = inventory.list_tables(session, settings.selection)
    variables = _variables(session)
    yield from _settings(variables)
    yield from _replication(session, variables)
    yield from _filters(session, tables, settings)
    needs_locks = settings.snapshots and variables["gtid_mode"] != "ON"
    yield from _grants(session, tables if settings.snapshots else [], needs_locks=needs_locks)
    yield from _advice(variables)
    for name in inventory.list_outbox_tables(session, settings.selection):
        if schema := read_schema(session, *name):
            event_columns(schema, settings.selection.excluded_from(schema))
            require_no_poller(session, schema)


def require_stored_state(name: str, position: CapturePosition, schema_topic: SchemaTopic) -> None:
    """The second list, for what earlier runs left in Kafka. It runs whenever the relay begins to lead."""
    require_both_topics(name, position, schema_topic)
    require_usable_cursors(position, schema_topic)


def check_selection(
    session: Session, settings: CaptureSettings, exclusions: Exclusions, *, first_run: bool
) -> Iterator[Check]:
    """The third list, which follows the second. `exclusions` learns which columns its patterns name."""
    for option, pattern in inventory.unmatched_patterns(session, settings.selection):
        if first_run and option == "exclude-table":
            _refuse_misspelt_exclusion(session, settings.selection, pattern)
        # A pattern may wait for a table to come, but more often it has a typo.
        yield _fault(f"--{option} {pattern} matches no table yet that this user can see.", fatal=False)
    yield from check_shapes(session, settings, first_run=first_run)
    check_privacy(session, settings, exclusions.known_tables)
    if exclusions.are_in_force:
        exclusions.review(inventory.list_columns(session, settings.selection))


def _refuse_misspelt_exclusion(session: Session, selection: Selection, pattern: str) -> None:
    """What a typo lets into Kafka cannot be called back. At later starts, the table may have been dropped."""
    if has_wildcard(pattern):
        return
    database, _, table = qualified(pattern, selection.database).lower().partition(".")
    captured = inventory.list_tables(session, selection)
    names = {name[1].lower(): ".".join(name) for name in captured if name[0].lower() == database}
    if near := difflib.get_close_matches(table, names, 1, _NEAR_NAME):
        raise BadInput(
            f"--exclude-table {pattern} matches no table, and {names[near[0]]} would be published. "
            "Correct it, or, for a table that is still to come, write it with a wildcard."
        )


def require_server(session: Session, settings: CaptureSettings) -> None:
    _enforce(session, check_server(session, settings))


def require_whole_binlog(session: Session, tables: Sequence[TableName], settings: CaptureSettings) -> None:
    """Repeats part of the first list: after a restart or a failover, the binlog may leave changes out."""
    _enforce(session, [*_replication(session, _variables(session)), *_filters(session, tables, settings)])


def _enforce(session: Session, checks: Iterable[Check]) -> None:
    enforce(checks, heading=f"{session.place} is not ready for change capture.", place=session.place)


def _variables(session: Session) -> dict[str, str]:
    return dict(session.rows("SHOW GLOBAL VARIABLES WHERE variable_name IN %s", [_VARIABLES]))


def _settings(variables: dict[str, str]) -> Iterator[Check]:
    if variables["log_bin"] != "ON":
        yield _fault("It keeps no binlog.", "Remove skip-log-bin from its settings, and restart it.")
    if variables["server_id"] == "0":
        yield _fault("It has server_id=0, so it sends its binlog to nobody.", "SET PERSIST server_id = 1;")
    for name, (needed, effect) in _SETTINGS.items():
        if (found := variables.get(name, needed)) != needed:
            yield _fault(f"It has {name}={found}, so {effect}.", f"SET PERSIST {name} = '{needed}';")


def _replication(session: Session, variables: dict[str, str]) -> Iterator[Check]:
    name = "log_replica_updates" if "log_replica_updates" in variables else "log_slave_updates"
    if variables[name] == "ON" or variables["log_bin"] != "ON":
        return
    channels = _rows(session, "SHOW REPLICA STATUS") or _rows(session, "SHOW SLAVE STATUS")
    if channels or variables["read_only"] == "ON":
        yield _fault(
            f"It is a replica with {name}=OFF, so its binlog lacks the changes that it replicates.",
            f"Set {name}=ON and restart it, or point --db at the primary.",
        )


def _filters(session: Session, tables: Sequence[TableName], settings: CaptureSettings) -> Iterator[Check]:
    try:
        status = binlog_status(session)
    except Stop:
        return  # The missing grant or binlog has its own check.
    databases = {database for database, _ in tables}
    only, ignored = (set(filter(None, names.split(","))) for names in status[2:4])
    option, left_out = (
        ("binlog-do-db", databases - only) if only else ("binlog-ignore-db", databases & ignored)
    )
    if left_out:
        yield _fault(
            f"Its {option} keeps {', '.join(sorted(left_out))} out of the binlog.",
            f"Remove {option} from its settings, and restart it.",
        )
    elif (only or ignored) and not settings.allows_filters:
        yield _fault(
            f"Its {option} can keep a TRUNCATE or an ALTER of a captured table out of the binlog, "
            "since it judges DDL by the session's default database.",
            f"Remove {option} from its settings, and restart it. Or give --allow-binlog-filters, "
            "if every session runs USE with a logged database before such DDL.",
        )


def _grants(session: Session, tables: Sequence[TableName], *, needs_locks: bool) -> Iterator[Check]:
    user = current_account(session)
    if missing := [privilege for privilege, probe in _PROBES.items() if is_denied(session, probe)]:
        yield _fault("The user may not read the binlog.", f"GRANT {', '.join(missing)} ON *.* TO {user};")
    unreadable = [name for name in tables if is_denied(session, read_probe(name, _LOCK_WAIT_MS))]
    if unreadable:
        yield _fault(
            "The user may not read every table for its snapshot.",
            " ".join(f"GRANT SELECT ON {quote(*name)} TO {user};" for name in unreadable),
        )
    if needs_locks:
        try:
            require_complete_list(session)
        except LocksHidden as hidden:
            yield _fault(f"Without GTIDs a snapshot has to see commits in flight. {hidden.cause}", hidden.fix)


def _advice(variables: dict[str, str]) -> Iterator[Check]:
    seconds = int(variables["binlog_expire_logs_seconds"])
    if 0 < seconds < _SHORT_RETENTION and variables.get("binlog_expire_logs_auto_purge") != "OFF":
        yield _fault(
            f"It keeps binlogs for {seconds} s, so a longer outage of the relay needs a new snapshot.",
            "SET PERSIST binlog_expire_logs_seconds = 604800;",
            fatal=False,
        )
    if variables["gtid_mode"] != "ON":
        yield _fault(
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
