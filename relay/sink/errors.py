"""The failures that only a sink has, and which of MySQL's refusals are one record's fault."""

from pymysql.constants import ER

from relay.core.errors import BadRecord, RelayError, Retry, Stop
from relay.mysql.errors import Refused

ANOTHER_DATABASE = "Give --db (RELAY_SINK_DB) another database."
_ROW_FAULTS = {
    ER.BAD_NULL_ERROR,
    ER.CANT_CREATE_GEOMETRY_OBJECT,
    ER.DATA_TOO_LONG,
    ER.DATETIME_FUNCTION_OVERFLOW,
    ER.DIVISION_BY_ZERO,
    ER.DUP_ENTRY,
    ER.ILLEGAL_VALUE_FOR_TYPE,
    ER.INVALID_CHARACTER_STRING,
    ER.NO_REFERENCED_ROW,
    ER.NO_REFERENCED_ROW_2,
    ER.ROW_IS_REFERENCED,
    ER.ROW_IS_REFERENCED_2,
    ER.TOO_BIG_ROWSIZE,
    ER.TRUNCATED_WRONG_VALUE,
    ER.TRUNCATED_WRONG_VALUE_FOR_FIELD,
    ER.WARN_DATA_OUT_OF_RANGE,
    ER.WARN_DATA_TRUNCATED,
    ER.WRONG_VALUE_FOR_TYPE,
    1525,  # a wrong value
    1526,  # no partition for the value
    1644,  # SIGNAL in a trigger
    1690,  # a result out of range
    3037,  # invalid geometry
    3140,  # invalid JSON text
    3141,  # invalid JSON text in an argument
    3144,  # JSON from a binary string
    3156,  # a JSON value that cannot be cast
    3157,  # JSON nested too deeply
    3616,  # a longitude out of range
    3617,  # a latitude out of range
    3643,  # another SRID than the column's
    3819,  # a CHECK constraint
    3854,  # text that cannot be converted
    3988,  # the same, for a parameter
    *(3751, 3752, *range(3903, 3908)),  # a value that an index on an expression cannot hold
}


class Outdated(Retry):
    """Another member has changed an offset or a table. This member only has to read them again."""


class Fenced(Retry):
    """Another member has claimed one of this member's partitions."""


class InstanceFenced(Fenced):
    """Someone has joined with this member's instance id: a rival, or its own client after a lost session."""


class Parked(Stop):
    """One table cannot be written. A running sink sets its topic aside, goes on, and tries it again later.

    `cause` names the table, what is wrong and the fix. Any other command stops with it.
    """

    def __init__(self, topic: str, cause: str) -> None:
        super().__init__(cause)
        self.topic = topic
        self.cause = cause


class Locked(Parked):
    """Another connection's lock has kept a statement from the table. `holders` says whose."""

    def __init__(self, topic: str, table: str, place: str, holders: str) -> None:
        super().__init__(topic, f"{place}: {table} is locked. {holders}")
        self.table = table
        self.holders = holders


class Duplicate(BadRecord):
    """A duplicate key. Another member may just have inserted the row, so the record gets a second try."""


class Unexplained(BadRecord):
    """A handler's error that may be a bug. The sink finds the record, names it and stops."""


def blame(error: RelayError) -> RelayError:
    """Makes a BadRecord of MySQL's refusal of a value, and returns any other error as it is."""
    if isinstance(error, Refused) and error.code in _ROW_FAULTS:
        return (Duplicate if error.code == ER.DUP_ENTRY else BadRecord)(str(error))
    return error
