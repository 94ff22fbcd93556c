"""Turns the driver's errors into ours."""

from collections.abc import Iterator
from contextlib import contextmanager

import pymysql
from pymysql.constants import CR, ER

from relay.errors import RelayError, Retry, Stop

_ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION = 1792
_ER_READ_ONLY_MODE = 1836
_ER_CONNECTION_KILLED = 1927
_ER_QUERY_TIMEOUT = 3024
_ER_SERVER_OFFLINE_MODE = 3032
_ER_TRANSACTION_ROLLBACK_DURING_COMMIT = 3101
_ER_SERVER_ISNT_AVAILABLE = 3168
_ER_SESSION_WAS_KILLED = 3169
_ER_CLIENT_INTERACTION_TIMEOUT = 4031

_PASSING = {
    ER.ABORTING_CONNECTION,
    ER.CANT_CREATE_THREAD,
    ER.CON_COUNT_ERROR,
    ER.DISK_FULL,
    ER.ERROR_DURING_COMMIT,
    ER.ERROR_ON_WRITE,
    ER.GET_ERRNO,
    ER.LOCK_DEADLOCK,
    ER.LOCK_WAIT_TIMEOUT,
    ER.NET_ERROR_ON_WRITE,
    ER.NET_READ_ERROR,
    ER.NET_READ_INTERRUPTED,
    ER.NET_WRITE_INTERRUPTED,
    ER.OPTION_PREVENTS_STATEMENT,
    ER.OUT_OF_RESOURCES,
    ER.OUTOFMEMORY,
    ER.QUERY_INTERRUPTED,
    ER.RECORD_FILE_FULL,
    ER.SERVER_SHUTDOWN,
    ER.TABLE_DEF_CHANGED,
    ER.TOO_MANY_USER_CONNECTIONS,
    ER.USER_LIMIT_REACHED,
    _ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION,
    _ER_CLIENT_INTERACTION_TIMEOUT,
    _ER_CONNECTION_KILLED,
    _ER_QUERY_TIMEOUT,
    _ER_READ_ONLY_MODE,
    _ER_SERVER_ISNT_AVAILABLE,
    _ER_SERVER_OFFLINE_MODE,
    _ER_SESSION_WAS_KILLED,
    _ER_TRANSACTION_ROLLBACK_DURING_COMMIT,
}
_LINK_FAILURES = {0, CR.CR_CONN_HOST_ERROR, CR.CR_SERVER_GONE_ERROR, CR.CR_SERVER_LOST}

_GRANT_FIX = "Grant that privilege; `relay doctor` prints the statement."
_FIXES = {
    ER.ACCESS_DENIED_ERROR: "Check the user and the password in the URL.",
    ER.BAD_DB_ERROR: "Create the database, or correct its name in the URL.",
    ER.DBACCESS_DENIED_ERROR: "Correct the database's name in the URL, or grant the user access to it.",
    ER.COLUMNACCESS_DENIED_ERROR: _GRANT_FIX,
    ER.SPECIFIC_ACCESS_DENIED_ERROR: _GRANT_FIX,
    ER.TABLEACCESS_DENIED_ERROR: _GRANT_FIX,
}


class Refused(Stop):
    """MySQL refused a statement or a login. Callers that know a better fix tell by `code`."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


def translate(error: pymysql.Error, place: str) -> RelayError:
    code = error.args[0] if error.args and isinstance(error.args[0], int) else 0
    cause = str(error.args[-1] if error.args else "").rstrip(".") or "the connection is closed"
    if code in _LINK_FAILURES:
        return Retry(f"{place} does not answer: {cause}. Check its address, and that it is running.")
    message = f"{place}: {cause} (error {code}). {_FIXES.get(code, '')}".rstrip()
    return Retry(message) if code in _PASSING else Refused(message, code)


@contextmanager
def translated(place: str) -> Iterator[None]:
    try:
        yield
    except pymysql.Error as error:
        raise translate(error, place) from None
