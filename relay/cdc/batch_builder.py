"""Joins the records of several reads, so that each topic gets them in few requests."""

from relay.cdc.decode_pool import UndecodedRun
from relay.kafka.records import Run

# A request to Kafka carries one partition's records, and costs about as much as this many bytes do.
_BYTES_PER_TOPIC = 120_000
_MOST_BYTES = 8_000_000
# To end between two source transactions, a batch may be this much larger.
_OVERRUN_BYTES = 2_000_000


class BatchBuilder:
    def __init__(self) -> None:
        self.size = 0
        self._by_topic: dict[str, list[Run]] = {}

    @property
    def is_enough(self) -> bool:
        return self.size >= self._usual_size

    @property
    def is_full(self) -> bool:
        return self.size >= self._usual_size + _OVERRUN_BYTES

    @property
    def _usual_size(self) -> int:
        return min(_BYTES_PER_TOPIC * max(len(self._by_topic), 1), _MOST_BYTES)

    def add(self, runs: list[Run]) -> None:
        """Do not use the runs afterwards: their lists may be extended with later records."""
        for run in runs:
            self.size += (
                run.likely_size if isinstance(run, UndecodedRun) else sum(map(len, filter(None, run.values)))
            )
            earlier = self._by_topic.setdefault(run.topic, [])
            last = earlier[-1] if earlier else None
            if (
                last
                and type(last) is type(run) is Run
                and last.headers is run.headers
                and isinstance(last.keys, list)
                and isinstance(last.values, list)
            ):
                last.keys += run.keys
                last.values += run.values
            else:
                earlier.append(run)

    def runs(self) -> list[Run]:
        return [run for runs in self._by_topic.values() for run in runs]
