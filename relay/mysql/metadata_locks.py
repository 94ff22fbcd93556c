"""Lists who holds a metadata lock, and refuses to where the Performance Schema may have left one out."""

from collections.abc import Sequence
from typing import NamedTuple

from pymysql.constants import ER

from relay.core.errors import Stop
from relay.mysql.errors import Refused
from relay.mysql.server import current_account
from relay.mysql.session import Session

# The query locks the table that it reads. Others' locks prove nothing: they stay listed when recording ends.
_OWN_LOCK = (
    "SELECT 1 FROM performance_schema.metadata_locks WHERE object_name = 'metadata_locks'"
    " /*!80016 AND owner_thread_id = PS_CURRENT_THREAD_ID() */ LIMIT 1"
)
_GRANTED = (
    "SELECT lock_type, object_instance_begin, owner_thread_id, owner_event_id"
    " FROM performance_schema.metadata_locks WHERE lock_status = 'GRANTED'"
)
# Each counter of what found no room, and the setting that makes room. A lost thread's locks are not counted.
_ROOM = {
    "Performance_schema_metadata_lock_lost": "performance_schema_max_metadata_locks = -1",
    "Performance_schema_thread_instances_lost": "performance_schema_max_thread_instances = -1",
    "Performance_schema_thread_classes_lost": "performance_schema_max_thread_classes = 256",
}
_RECORD_LOCKS = (
    "UPDATE performance_schema.setup_instruments SET enabled = 'YES'"
    " WHERE name = 'wait/lock/metadata/sql/mdl';"
    " UPDATE performance_schema.setup_consumers SET enabled = 'YES' WHERE name = 'global_instrumentation';"
)


class Lock(NamedTuple):
    """Two locks are equal only if they are the same one, still held."""

    type: str
    address: int
    thread_id: int
    event_id: int


class LocksHidden(Stop):
    """The list cannot be trusted."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause} To correct that: {fix}")
        self.cause, self.fix = cause, fix


class RecordingOff(LocksHidden):
    """The locks that are taken meanwhile stay out of the list, also once recording is on again."""


def granted_locks(session: Session, condition: str) -> Sequence[Lock]:
    """Has every lock that was held from before the call until after it. Otherwise raises LocksHidden."""
    require_complete_list(session)
    return [Lock(*row) for row in session.rows(f"{_GRANTED} AND {condition}")]


def require_complete_list(session: Session) -> None:
    if not session.value("SELECT @@performance_schema"):
        raise LocksHidden("The Performance Schema is off.", "Set performance_schema = ON, and restart MySQL.")
    try:
        is_recording = session.value(_OWN_LOCK)
    except Refused as error:
        if error.code != ER.TABLEACCESS_DENIED_ERROR:
            raise
        raise LocksHidden(
            "The user may not see MySQL's locks.",
            f"GRANT SELECT ON performance_schema.metadata_locks TO {current_account(session)};",
        ) from None
    counters = session.rows("SHOW GLOBAL STATUS WHERE variable_name IN %s", [tuple(_ROOM)])
    if settings := [_ROOM[counter] for counter, lost in counters if lost != "0"]:
        raise LocksHidden(
            "The Performance Schema has run out of room, and leaves locks out.",
            f"Set {' and '.join(settings)}, and restart MySQL.",
        )
    if not is_recording:
        raise RecordingOff("The Performance Schema does not record metadata locks.", _RECORD_LOCKS)
