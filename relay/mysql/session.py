"""One open MySQL connection whose errors are ours."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import pymysql
from pymysql.constants import COMMAND
from pymysql.cursors import SSDictCursor

from relay.core.errors import RelayError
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
        if not self.connection._result.warning_count:  # type: ignore[attr-defined]
            return False
        listed = self.rows("SHOW WARNINGS")
        return not listed or any(int(code) in codes for _, code, _ in listed)

    def raw_rows(self, statement: str) -> Generator[dict[str, bytes], None, None]:
        """One row at a time, with text as its column stores it. Close it before the session's next use."""
        connection: Any = self.connection
        self.execute("SET character_set_results = binary")
        decoders, connection.decoders, connection.use_unicode = connection.decoders, {}, False
        try:
            with translated(self.place), connection.cursor(SSDictCursor) as cursor:
                cursor.execute(statement)
                yield from iter(cursor.fetchone, None)
        finally:
            connection.decoders, connection.use_unicode = decoders, True
            self.execute("SET character_set_results = utf8mb4")

    def upserted_rows(self) -> int:
        """How many rows the last INSERT ... ON DUPLICATE KEY UPDATE inserted or changed."""
        result = self.connection._result  # type: ignore[attr-defined]
        # A changed row counts twice. Several rows also give "Records: 3  Duplicates: 1  Warnings: 0".
        counts = re.findall(rb"\d+", result.message or b"")
        return int(result.affected_rows - int(counts[-2]) if counts else min(result.affected_rows, 1))

    def set_read_timeout(self, seconds: float | None) -> None:
        self.connection._read_timeout = seconds  # type: ignore[attr-defined]

    def send(self, statement: str | bytes) -> None:
        """Lets MySQL work while the caller does. The next call on this session must be `receive`."""
        with translated(self.place):
            self.connection._execute_command(COMMAND.COM_QUERY, statement)  # type: ignore[attr-defined]

    def receive(self) -> Sequence[Row]:
        with translated(self.place):
            self.connection._read_query_result()  # type: ignore[attr-defined]
        return self.connection._result.rows or ()  # type: ignore[attr-defined]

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
        with suppress(pymysql.Error):
            self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
