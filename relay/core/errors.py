"""The kinds of failure. Library errors become one of these at the edge."""


class RelayError(Exception):
    """Its message is one line that names the place, the cause and the fix, and holds no secret."""

    exit_code = 1


class Stop(RelayError):
    """Trying again cannot help: an operator has to act."""


class BadRecord(RelayError):
    """One record is at fault, and the others could go on."""


class BadInput(Stop):
    """An option, a variable or a file is wrong."""

    exit_code = 2


class Retry(RelayError):
    """An outage that may pass. A service gives up on it only at its start, where the cause may be a typo."""

    exit_code = 3


class Busy(Retry):
    """Someone else's lock is in the way. The server has answered, so a service waits even at its start."""


# `verify`, `doctor` and `status` ran to their end and found something wrong.
FINDINGS_EXIT_CODE = 4
