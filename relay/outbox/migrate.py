"""Create the outbox's tables, adopt those that an application created, and upgrade them."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

import pymysql
import sqlalchemy as sa
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from pymysql.constants import ER
from sqlalchemy.dialects import mysql

from relay.core.advice import command
from relay.core.errors import BadInput, Retry, Stop
from relay.mysql.database import Database
from relay.mysql.errors import translate
from relay.outbox import adoption, names, table
from relay.outbox.limits import Limits, check_max_event_bytes, limits_query

# While an ALTER waits for its lock, the application's inserts wait behind it. So it gives up soon.
TABLE_WAIT_SECONDS = 1
OTHER_RUN_WAIT_SECONDS = 600

_CHECK_VIOLATED = 3819


@dataclass(frozen=True)
class MigrationResult:
    action: str  # "created", "adopted", "upgraded" or "unchanged"
    version: str
    max_event_bytes: int
    limit_changed: bool


def migrate(engine: sa.Engine, *, max_event_bytes: int | None = None) -> MigrationResult:
    """Bring the tables up to date. Safe to repeat, and to run from several places at once.

    Without `max_event_bytes`, an existing outbox keeps its limit.
    """
    if max_event_bytes is not None:
        check_max_event_bytes(max_event_bytes)
    with engine.connect() as connection:
        # In a transaction, this run would not see what another run did while this one waited for the lock.
        connection.execution_options(isolation_level="AUTOCOMMIT")
        _check_server(connection)
        with _migration_lock(connection):
            return _migrate(connection, max_event_bytes)


def migrate_database(database: Database, *, max_event_bytes: int | None = None) -> MigrationResult:
    """`migrate` on a connection of its own, with the driver's errors turned into ours."""
    engine = sa.create_engine(
        "mysql+pymysql://",
        # No timeout: adding a missing CHECK copies the table, which can take hours.
        creator=lambda: database.connect(read_timeout=None).connection,
        poolclass=sa.NullPool,
    )
    try:
        return migrate(engine, max_event_bytes=max_event_bytes)
    except sa.exc.DBAPIError as error:
        if not isinstance(error.orig, pymysql.Error):
            raise
        code, cause = error.orig.args[0], error.orig.args[-1]
        if code == ER.OPTION_PREVENTS_STATEMENT:
            raise Stop(f"{database} is read-only: {cause}. Give the URL of the writable server.") from None
        if code == ER.TABLEACCESS_DENIED_ERROR:
            raise Stop(
                f"{database}: {cause}. Migrating needs CREATE, ALTER, SELECT, INSERT, UPDATE and DELETE. "
                f"Use an account that has them, or hand the output of {command('migrate', sql=True)} "
                "to someone who does."
            ) from None
        raise translate(error.orig, str(database)) from None


def statements(max_event_bytes: int | None = None) -> list[str]:
    """The SQL that installs the tables, for those who run DDL with their own tools. Safe to repeat."""
    limit = names.DEFAULT_MAX_EVENT_BYTES if max_event_bytes is None else max_event_bytes
    check_max_event_bytes(limit)
    revisions = reversed(list(_scripts().walk_revisions()))
    version_table = sa.schema.CreateTable(table.metadata.tables[names.VERSION], if_not_exists=True)
    return [
        *(statement for revision in revisions for statement in revision.module.statements(limit)),
        *([] if max_event_bytes is None else [_resize_statement(limit)]),
        " ".join(str(version_table.compile(dialect=mysql.dialect())).split()),
        f"INSERT INTO {names.VERSION} (version_num) SELECT '{names.SCHEMA_VERSION}'"
        f" WHERE NOT EXISTS (SELECT 1 FROM {names.VERSION})",
    ]


def _resize_statement(max_event_bytes: int) -> str:
    return (
        f"ALTER TABLE {names.OUTBOX} ALTER COLUMN max_size SET DEFAULT {max_event_bytes:d}, ALGORITHM=INSTANT"
    )


def _migrate(connection: sa.Connection, wanted_limit: int | None) -> MigrationResult:
    scripts = _scripts()
    context = MigrationContext.configure(connection, opts={"version_table": names.VERSION})
    version = context.get_current_revision()
    if version is not None and version not in {revision.revision for revision in scripts.walk_revisions()}:
        raise Stop(
            f"The outbox's tables are at version {version}, and this release knows versions up to "
            f"{names.SCHEMA_VERSION}. Upgrade outbox-relay."
        )
    existing = names.TABLE_NAMES.intersection(sa.inspect(connection).get_table_names())
    adoption.refuse_foreign_tables(connection, existing)

    old_limit = Limits.from_row(connection.exec_driver_sql(limits_query()).one()).event_bytes
    limit = wanted_limit or old_limit or names.DEFAULT_MAX_EVENT_BYTES
    if version is not None and existing != names.TABLE_NAMES:
        # Someone dropped a table. The revisions create only what is missing, so they can all run again.
        connection.execute(table.metadata.tables[names.VERSION].delete())
    _upgrade(context, scripts, limit)
    if repair := adoption.missing_checks_statement(connection):
        _alter(connection, repair)
    limit_changed = old_limit not in (None, limit)
    if limit_changed:
        _alter(connection, _resize_statement(limit))

    if names.OUTBOX not in existing:
        action = "created"
    elif version is None:
        action = "adopted"
    elif version != names.SCHEMA_VERSION or repair or existing != names.TABLE_NAMES:
        action = "upgraded"
    else:
        action = "unchanged"
    return MigrationResult(action, names.SCHEMA_VERSION, limit, limit_changed)


def _scripts() -> ScriptDirectory:
    return ScriptDirectory(import_module("relay.migrations").__path__[0])


def _upgrade(context: MigrationContext, scripts: ScriptDirectory, max_event_bytes: int) -> None:
    for revision in reversed(list(scripts.iterate_revisions("head", context.get_current_revision()))):
        # Not Alembic's global `op`: another thread, or the application's own migration, may be using it.
        revision.module.upgrade(Operations(context), max_event_bytes)
        context.stamp(scripts, revision.revision)


def _check_server(connection: sa.Connection) -> None:
    dialect = connection.dialect
    version = dialect.server_version_info or ()
    name = "MariaDB" if getattr(dialect, "is_mariadb", False) else dialect.name
    if name != "mysql" or version < (8, 0, 17):
        raise Stop(
            f"The server is {name} {'.'.join(map(str, version[:3]))}, which cannot hold the outbox. "
            "Use MySQL 8.0.17 or later."
        )


@contextmanager
def _migration_lock(connection: sa.Connection) -> Iterator[None]:
    database = connection.exec_driver_sql("SELECT DATABASE()").scalar()
    if database is None:
        raise BadInput("The URL names no database. End it with one, as in mysql://user@host/shop.")
    # Lock names are shared by the whole server, and limited to 64 characters.
    lock = f"relay.migrate.{hashlib.sha256(database.encode()).hexdigest()[:32]}"
    # Wait a second at a time, because the caller's connection may have a read timeout.
    take = sa.select(sa.func.get_lock(lock, 1))
    if not any(connection.scalar(take) for _ in range(OTHER_RUN_WAIT_SECONDS)):
        raise Retry(
            f"Another `relay migrate` is still at work on {database}. Run this one when it has ended."
        )
    try:
        yield
    finally:
        if not connection.invalidated:
            connection.scalar(sa.select(sa.func.release_lock(lock)))


def _alter(connection: sa.Connection, statement: str) -> None:
    previous_timeout = connection.exec_driver_sql("SELECT @@lock_wait_timeout").scalar_one()
    connection.exec_driver_sql(f"SET lock_wait_timeout = {TABLE_WAIT_SECONDS}")
    try:
        connection.exec_driver_sql(statement)
    except sa.exc.DBAPIError as error:
        code, *details = error.orig.args if error.orig else (None,)
        if code == ER.LOCK_WAIT_TIMEOUT:
            raise Retry(
                "An open transaction is using the outbox, so the table was not changed. "
                "Run this again when that transaction has ended."
            ) from None
        if code == _CHECK_VIOLATED:
            raise Stop(
                f"The outbox lacks a CHECK, and a stored event violates it: {details[0]} "
                "Run this again when that event has been published and pruned."
            ) from None
        raise
    finally:
        if not connection.invalidated:
            connection.exec_driver_sql(f"SET lock_wait_timeout = {previous_timeout:d}")
