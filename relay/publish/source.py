"""What the publishing loop asks of a source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from relay.kafka.records import Rejected, Run
from relay.kafka.topics import Admin

# Any JSON object. Only the source that made it looks inside.
Position = dict[str, Any]


@dataclass(slots=True)
class Batch:
    """A few megabytes of records at most, which commit together with the position after them."""

    runs: Sequence[Run] = ()
    # None where it has not moved. It must not be changed once yielded.
    position: Position | None = None
    # The next batch is ready, so the loop may put it into the same transaction.
    # Without this, all is committed by the time that the source runs again.
    more: bool = False
    on_commit: Callable[[], None] | None = None
    # The bytes of its records, from a source whose batches can be larger than a few megabytes.
    size: int = 0


class Source(ABC):
    # The command's name. A position is never handed to another kind of source.
    kind: str
    # What all live relays of one name must agree on, by option name.
    settings: Mapping[str, object]

    @abstractmethod
    def preflight(self) -> None:
        """Runs once, at the start. Any error ends the command."""

    @abstractmethod
    def check(self, position: Position) -> None:
        """Stops if the position, which may be stale, belongs to something else. Runs before any fencing."""

    @abstractmethod
    def open(self, position: Position | None, admin: Admin) -> Generator[Batch, None, None]:
        """Yields what follows the position, and an empty batch at least twice a second while it waits.

        It stops if there is no position although the name has run before. It ends only when its work
        is done, as with `--drain`. After any error it is closed, and opened again from what was committed.
        """

    @abstractmethod
    def is_done(self, position: Position) -> bool:
        """Whether a leader at this position has done all that this process would end after."""

    def can_approach(self, rejected: Rejected) -> bool:
        """Whether, opened again, it will yield what precedes the rejected record, and then stop by itself."""
        return False

    @abstractmethod
    def explain(self, rejected: Rejected) -> str:
        """Where the rejected record came from, and the command that gets past it."""
