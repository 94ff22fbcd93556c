"""One open MySQL connection whose errors are ours."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import pymysql
from pymysql.constants import COMMAND
from pymysql.cursors import SSCursor, SSDictCursor

from relay.core.errors import RelayError
from relay.mysql import pymysql_internals
from relay.mysql.errors import translate, translated

Row = tuple[Any, ...]


def quote(*names: str) -> str:
    """An identifier for SQL text. Double its % signs if the statement also takes parameters."""
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)


class Session:
    def __init__(self, connection: "pymysql.Connection[Any]", place: str) -> None:
        self.connection = connection
        self.place = place
        self._cursor = connection.cursor()

    def execute(self, statement: str | bytes, parameters: Sequence[object] | None = None) -> int:
        """Returns the number of rows that the statement changed or found."""
        try:
            return int(self._cursor.execute(statement, parameters))
        except pymysql.Error as error:
            raise translate(error, self.place) from None

    def rows(self, statement: str | bytes, parameters: Sequence[object] | None = None) -> Sequence[Row]:
        self.execute(statement, parameters)
        rows: Sequence[Row] = self._cursor.fetchall()
        return rows

    def row(self, statement: str | bytes, parameters: Sequence[object] | None = None) -> Row | None:
        return next(iter(self.rows(statement, parameters)), None)

    def value(self, statement: str | bytes, parameters: Sequence[object] | None = None) -> Any:
        """The first column of the first row, or None."""
        row = self.row(statement, parameters)
        return row[0] if row else None

    def may_have_warned(self, *codes: int) -> bool:
        """Of the last statement. Under max_error_count=0, MySQL counts its warnings but lists none."""
        if not pymysql_internals.warning_count(self.connection):
            return False
        listed = self.rows("SHOW WARNINGS")
        return not listed or any(int(code) in codes for _, code, _ in listed)

    def raw_rows(self, statement: str) -> Generator[dict[str, bytes], None, None]:
        """One row at a time, with text as its column stores it. Close it before the session's next use."""
        self.execute("SET character_set_results = binary")
        try:
            with (
                translated(self.place),
                pymysql_internals.undecoded(self.connection),
                self.connection.cursor(SSDictCursor) as cursor,
            ):
                cursor.execute(statement)
                yield from iter(cursor.fetchone, None)
        finally:
            self.execute("SET character_set_results = utf8mb4")

    def allow_several_statements(self) -> None:
        """Lets one request hold several statements. Only for a session that is given no user's text."""
        with translated(self.place):
            pymysql_internals.allow_several_statements(self.connection)

    def results(self, statements: Sequence[str]) -> list[Sequence[Row]]:
        """Each one's rows, in one round trip. It needs `allow_several_statements`."""
        found = [self.rows("; ".join(statements))]
        with translated(self.place):
            while self._cursor.nextset():
                found.append(self._cursor.fetchall())
        return found

    def stream(self, statement: str) -> Iterator[Row]:
        """Returns once MySQL has begun to answer. Take all the rows, or else close the session."""
        cursor = self.connection.cursor(SSCursor)
        with translated(self.place):
            cursor.execute(statement)

        def rows() -> Iterator[Row]:
            try:
                with translated(self.place):
                    yield from iter(cursor.fetchone, None)
                    cursor.close()
            finally:
                pymysql_internals.abandon_result(self.connection)

        return rows()

    def upserted_rows(self) -> int:
        """How many rows the last INSERT ... ON DUPLICATE KEY UPDATE inserted or changed."""
        affected, info = pymysql_internals.last_result(self.connection)
        # A changed row counts twice. Several rows also give "Records: 3  Duplicates: 1  Warnings: 0".
        counts = re.findall(rb"\d+", info)
        return affected - int(counts[-2]) if counts else min(affected, 1)

    def set_read_timeout(self, seconds: float | None) -> None:
        pymysql_internals.set_read_timeout(self.connection, seconds)

    def send(self, statement: str | bytes) -> None:
        """Lets MySQL work while the caller does. The next call on this session must be `receive`."""
        with translated(self.place):
            pymysql_internals.send_command(self.connection, COMMAND.COM_QUERY, statement)

    def receive(self) -> Sequence[Row]:
        with translated(self.place):
            return pymysql_internals.read_rows(self.connection)

    @contextmanager
    def transaction(self, start: str = "BEGIN") -> Iterator[None]:
        self.execute(start)
        try:
            yield
        except BaseException:
            with suppress(RelayError):
                self.execute("ROLLBACK")
            raise
        self.execute("COMMIT")

    def close(self) -> None:
        pymysql_internals.abandon_result(self.connection)
        with suppress(pymysql.Error):
            self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
