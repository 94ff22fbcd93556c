"""Connections that hand out DB-API cursors: Django's, PyMySQL's, mysqlclient's and sqlite3's."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any
from weakref import WeakKeyDictionary

from relay.outbox.refusals import InvalidTarget
from relay.outbox.targets.base import SqlTarget

_caches: WeakKeyDictionary[object, dict[object, Any]] = WeakKeyDictionary()  # by the driver's connection


class _CursorTarget(SqlTarget):
    how_to_begin = "after BEGIN, or with autocommit off"

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def execute(self, sql: str, parameters: tuple[object, ...] = ()) -> None:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql, parameters)

    def query(self, sql: str, parameters: tuple[object, ...] = ()) -> Sequence[Sequence[Any]]:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(sql, parameters)
            # The application may have chosen a cursor that returns dicts.
            return [tuple(row.values() if isinstance(row, Mapping) else row) for row in cursor.fetchall()]

    def in_transaction(self) -> bool:
        return self.driver_in_transaction(self.connection)

    def cache(self) -> dict[object, Any]:
        return {} if self.is_sqlite else _caches.setdefault(self._driver_connection(), {})

    def _driver_connection(self) -> object:
        with closing(self.connection.cursor()) as cursor:
            return cursor.connection  # The target itself may be a proxy, such as Werkzeug's.


class PyMySQLTarget(_CursorTarget):
    pass


class MySQLClientTarget(_CursorTarget):
    is_mysqlclient = True


class SQLiteTarget(_CursorTarget):
    is_sqlite = True
    placeholder = "?"


class DjangoTarget(_CursorTarget):
    how_to_begin = "inside `with transaction.atomic():`, on the same database"

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        vendor = getattr(connection, "vendor", "no database")
        if vendor not in ("mysql", "sqlite"):
            raise InvalidTarget(f"The target leads to {vendor}. Pass a connection to MySQL.")
        self.is_sqlite = vendor == "sqlite"
        self.is_mysqlclient = connection.Database.__name__ == "MySQLdb"

    def in_transaction(self) -> bool:
        return not self.connection.get_autocommit()

    def _driver_connection(self) -> object:
        return self.connection.connection or super()._driver_connection()
