"""Which of the records between a replay's offsets it copies."""

import math
import time

from confluent_kafka import Message

from relay.kafka.offsets import timestamp_of
from relay.kafka.reader import Reader
from relay.tools.replay.job import Handling, RecordRange

_LONGEST_SEARCH = 0.25


class Choice:
    """Timestamps need not be in order, so no pair of offsets holds exactly a range of time."""

    def __init__(self, selection: RecordRange, handling: Handling) -> None:
        self._skipped = set(handling.skip)
        self._is_timed = bool(selection.start_time or selection.end_time)
        self._start = timestamp_of(selection.start_time) if selection.start_time else -math.inf
        self._end = timestamp_of(selection.end_time) if selection.end_time else math.inf

    def read(self, reader: Reader, limit: int, timeout: float) -> list[Message]:
        """Reads on past records that are left out. In a paced replay, each would otherwise cost a commit."""
        deadline = time.monotonic() + _LONGEST_SEARCH
        while messages := reader.read(limit, timeout):
            if self._is_timed:
                messages = [each for each in messages if self._start <= each.timestamp()[1] < self._end]
            if self._skipped:
                messages = [
                    each for each in messages if (each.partition(), each.offset()) not in self._skipped
                ]
            if messages or reader.done or time.monotonic() > deadline:
                break
        return messages
