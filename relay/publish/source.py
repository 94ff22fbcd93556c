"""What the publishing loop asks of a source.

The loop calls every method from one thread, and any of them may block on MySQL or Kafka:

    preflight                            once
    check, stand_by, is_done (--drain)   while another relay leads
    open, then the batches one by one    each time that this relay begins to lead
    can_approach, explain                after Kafka has rejected a record

After Retry the loop waits, joins the election again and opens the source at the committed position.
Stop ends the command with its message.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from relay.kafka.admin import Admin
from relay.kafka.records import Rejected, Run

# Any JSON object. Only the source that made it looks inside.
Position = dict[str, Any]


@dataclass(slots=True)
class Batch:
    """A few megabytes of records at most, which commit together with the position after them."""

    runs: Sequence[Run] = ()
    # None if it has not moved. The source must not change it after yielding it.
    position: Position | None = None
    # True if the next batch is ready, so that the loop may put both into one transaction.
    # After False, everything so far is committed before the source is asked for another batch.
    more: bool = False
    # Called on the loop's thread once the batch is committed, in the batches' order. Never after a failure.
    on_commit: Callable[[], None] | None = None
    # The bytes of its records. A source must give it if a batch can exceed a few megabytes.
    size: int = 0


class Source(ABC):
    # The command's name. A position is never handed to another kind of source.
    kind: str
    # What all live relays of one name must agree on, by option name.
    settings: Mapping[str, object]

    @abstractmethod
    def preflight(self) -> None:
        """Checks the set-up at the start. After Busy it is called again; any other error ends the command."""

    @abstractmethod
    def check(self, position: Position) -> None:
        """Raises Stop if the position belongs to something else, such as another database.

        It runs before the election and while standing by, so that a relay with wrong options stops
        without fencing the leader. The position may be out of date, and this must change nothing.
        """

    @abstractmethod
    def open(self, position: Position | None, admin: Admin) -> Generator[Batch, None, None]:
        """Yields what follows the position. With exactly-once delivery, earlier leaders are fenced by now.

        Without a position, it raises Stop if the relay has run before. While it waits, it yields an empty
        batch at least twice a second: only between batches does the loop see a signal or a lost election.
        It returns only when its work is done, as with `--drain`.

        The loop closes the generator after any error and at shutdown. Batches may have been yielded
        but not committed, so the next call must rely on its `position` alone.
        """

    @abstractmethod
    def is_done(self, position: Position) -> bool:
        """Whether a leader at this position has published all that this standby was asked to drain."""

    def stand_by(self, read_position: Callable[[], Position | None]) -> None:  # noqa: B027
        """Called a few times a second while another relay leads, for a source that prepares to take over.

        `read_position` asks Kafka for the leader's position.
        """

    def can_approach(self, rejected: Rejected) -> bool:
        """Whether to open the source again, so that the records before the rejected one are committed.

        The rejection has aborted their transaction. After True, the source must yield them and then stop.
        """
        return False

    @abstractmethod
    def explain(self, rejected: Rejected) -> str:
        """The rest of the error message: where the record came from, and the command that gets past it."""
