"""Turns the driver's errors into ours."""

from collections.abc import Iterator
from contextlib import contextmanager

import pymysql
from pymysql.constants import CR, ER

from relay.core import advice
from relay.core.errors import Busy, RelayError, Retry, Stop

_ER_QUERY_TIMEOUT = 3024
_BUSY = {ER.LOCK_DEADLOCK, ER.LOCK_WAIT_TIMEOUT, ER.TABLE_DEF_CHANGED, _ER_QUERY_TIMEOUT}
_PASSING = {
    ER.ABORTING_CONNECTION,
    ER.CANT_CREATE_THREAD,
    ER.CON_COUNT_ERROR,
    ER.DISK_FULL,
    ER.ERROR_DURING_COMMIT,
    ER.ERROR_ON_WRITE,
    ER.GET_ERRNO,
    ER.NET_ERROR_ON_WRITE,
    ER.NET_READ_ERROR,
    ER.NET_READ_INTERRUPTED,
    ER.NET_WRITE_INTERRUPTED,
    ER.NEW_ABORTING_CONNECTION,
    ER.OPTION_PREVENTS_STATEMENT,
    ER.OUT_OF_RESOURCES,
    ER.OUTOFMEMORY,
    ER.QUERY_INTERRUPTED,
    ER.RECORD_FILE_FULL,
    ER.SERVER_SHUTDOWN,
    ER.TOO_MANY_USER_CONNECTIONS,
    ER.USER_LIMIT_REACHED,
    1637,  # too many concurrent transactions
    1792,  # a read-only transaction
    1836,  # read-only mode
    3032,  # offline mode
    3058,  # a deadlock between named locks
    3100,  # a Group Replication member that is not online
    3101,  # rolled back by Group Replication
    3168,  # the server is not available
    3169,  # the session was killed
    4031,  # closed as idle
    9001,  # ProxySQL has timed out on its servers,
    9002,  # failed to reach them,
    9004,  # or found one offline
}
_LINK_FAILURES = {0, CR.CR_CONN_HOST_ERROR, CR.CR_SERVER_GONE_ERROR, CR.CR_SERVER_LOST}

_GRANT_FIX = "Grant that privilege."
_FIXES = {
    ER.WARN_ALLOWED_PACKET_OVERFLOWED: "Run: SET PERSIST max_allowed_packet = 1073741824;",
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

    @property
    def is_denial(self) -> bool:
        return self.code == ER.DBACCESS_DENIED_ERROR or _FIXES.get(self.code) == _GRANT_FIX


class LockTimeout(Busy):
    """A statement has waited too long for a lock. Unlike after a deadlock, the holder may still have it."""


def translate(error: pymysql.Error, place: str) -> RelayError:
    code = error.args[0] if error.args and isinstance(error.args[0], int) else 0
    cause = str(error.args[-1] if error.args else "").rstrip(".") or "the connection is closed"
    if code in _LINK_FAILURES:
        return Retry(f"{place} does not answer: {cause}. Check its address, and that it is running.")
    fix = _FIXES.get(code, "")
    if fix == _GRANT_FIX and (doctor := advice.doctor()):
        fix = f"Grant that privilege; {doctor} prints the statement."
    message = f"{place}: {cause} (error {code}). {fix}".rstrip()
    if code in _BUSY:
        return (LockTimeout if code == ER.LOCK_WAIT_TIMEOUT else Busy)(message)
    return Retry(message) if code in _PASSING else Refused(message, code)


@contextmanager
def translated(place: str) -> Iterator[None]:
    try:
        yield
    except pymysql.Error as error:
        raise translate(error, place) from None
