"""Applies a batch in the open transaction, except for the records that fail or must wait.

A batch that fails is halved until each bad record stands alone, and those become dead letters. To keep a
key's order, its later records queue behind its dead letter, or replace it if the applier `supersedes`.
"""

from collections.abc import Sequence

from confluent_kafka import Message

from relay.core import advice
from relay.core.errors import BadRecord, Stop
from relay.core.redact import may_quote_record
from relay.sink.applier import Applier, Partition, Runs, Write
from relay.sink.dead_letters.table import DeadLetter, DeadLetterTable, Failure
from relay.sink.errors import Duplicate, Unexplained
from relay.sink.target import TargetConnection

# Counting the records that only wait, a group may hold this many times --max-dead-letters.
_WAITING_FACTOR = 100


def attempt(
    target: TargetConnection, applier: Applier, runs: Runs, write: Write | None = None
) -> BadRecord | None:
    """Applies all of the records, or none."""
    session = target.session
    session.execute("SAVEPOINT relay_attempt")
    try:
        (write or applier.prepare(runs))()
    except BadRecord as error:
        session.execute("ROLLBACK TO relay_attempt")
        return error
    return None


class Bisection:
    """Serves one batch. `limit` is --max-dead-letters."""

    def __init__(
        self, target: TargetConnection, applier: Applier, table: DeadLetterTable, limit: int
    ) -> None:
        self._target = target
        self._applier = applier
        self._table = table
        self._limit = limit
        self._blocked: dict[str, set[bytes | None]] = {}
        self._failures: list[Failure] = []
        self._records = self._failed = 0
        self._last_failure = ""

    def apply(self, runs: Runs, write: Write | None) -> list[Failure]:
        """Returns the new dead letters, or raises Stop past the limit. `write` is the batch, if prepared."""
        self._records = sum(map(len, runs.values()))
        earlier = self._table.failed({topic for topic, _ in runs})
        earlier = [dead_letter for dead_letter in earlier if dead_letter.key is not None]
        if not self._applier.supersedes:
            for dead_letter in earlier:
                self._blocked.setdefault(dead_letter.topic, set()).add(dead_letter.key)
        if self._applier.supersedes and len(runs) > 1:
            self._apply_together(runs, write)
        else:
            self._apply(runs, write)
        if self._applier.supersedes:
            self._table.remove(_superseded(earlier, runs))
            self._keep_last_of_each_key(runs)
        if any(cause is not None for _, cause in self._failures):
            self._require_room()
        if any(cause is None for _, cause in self._failures):
            self._require_room_to_wait()
        # Ids must follow each partition's order, because dead letters are retried by id.
        self._failures.sort(key=lambda failure: (failure[1] is None, failure[0].offset()))
        self._table.add(self._failures)
        return self._failures

    def _apply_together(self, runs: Runs, write: Write | None) -> None:
        """Applies the good records in one piece, since a mirror orders its writes across partitions."""
        if attempt(self._target, self._applier, runs, write) is None:
            return
        self._target.session.execute("SAVEPOINT relay_search")
        for partition, run in runs.items():
            self._apply({partition: run})
        self._target.session.execute("ROLLBACK TO relay_search")
        bad = {id(record) for record, _ in self._failures}
        good = {partition: [each for each in run if id(each) not in bad] for partition, run in runs.items()}
        self._apply({partition: run for partition, run in good.items() if run})

    def _apply(self, runs: Runs, write: Write | None = None) -> None:
        if any(self._is_blocked(topic, run) for (topic, _), run in runs.items()):
            runs, write = self._without_blocked(runs), None
        if not runs or (error := attempt(self._target, self._applier, runs, write)) is None:
            return
        if len(runs) > 1:
            for partition, run in runs.items():
                self._apply({partition: run})
            return
        [(partition, run)] = runs.items()
        if len(run) == 1:
            if isinstance(error, Duplicate):
                error = attempt(self._target, self._applier, runs)
            if error is not None:
                self._fail(partition, run[0], error)
        else:
            self._apply({partition: run[: len(run) // 2]})
            self._apply({partition: run[len(run) // 2 :]})

    def _is_blocked(self, topic: str, run: Sequence[Message]) -> bool:
        return topic in self._blocked and not self._blocked[topic].isdisjoint(map(Message.key, run))

    def _without_blocked(self, runs: Runs) -> Runs:
        free: dict[Partition, list[Message]] = {}
        for partition, run in runs.items():
            blocked = self._blocked.get(partition[0], ())
            for record in run:
                if record.key() in blocked:
                    self._failures.append((record, None))
                else:
                    free.setdefault(partition, []).append(record)
        return free

    def _fail(self, partition: Partition, record: Message, error: BadRecord) -> None:
        place = f"{partition[0]}, partition {partition[1]}, offset {record.offset()}"
        cause = may_quote_record(str(error))
        if isinstance(error, Unexplained):
            raise Stop(f"{place}: {cause}")
        self._failed += 1
        self._last_failure = f"{place}: {cause}"
        if self._failed > self._limit:
            raise Stop(
                f"{self._last_failure} One batch alone has more than {self._limit} bad records, so "
                f"none of it was applied. Remove the cause, or make room with {self._with_more_room()}."
            )
        self._failures.append((record, cause))
        if not self._applier.supersedes and record.key() is not None:
            self._blocked.setdefault(partition[0], set()).add(record.key())

    def _require_room(self) -> None:
        """The batch alone is within the limit, so clearing the stored dead letters lets the sink go on."""
        stored = self._table.count(waiting_too=False)
        if stored + sum(cause is not None for _, cause in self._failures) > self._limit:
            discard = advice.command("dead-letters discard", all=True, group=self._table.group)
            raise Stop(
                f"{self._last_failure} With the {stored:,} that are stored, that is more than "
                f"{self._limit} dead letters. Remove their cause and run {self._retry()}, give them up "
                f"with {discard}, or make room with {self._with_more_room()}."
            )

    def _require_room_to_wait(self) -> None:
        """Only stored dead letters count, so that clearing them always lets the sink go on."""
        stored = self._table.count(waiting_too=True)
        if stored > _WAITING_FACTOR * self._limit:
            raise Stop(
                f"The group {self._table.group} holds {stored:,} dead letters and events that wait behind "
                f"them, over {_WAITING_FACTOR} times --max-dead-letters. Remove the cause and run "
                f"{self._retry()}, or raise that option."
            )

    def _retry(self) -> str:
        kind, _, name = self._applier.description.partition(" ")
        handler = name if kind == "handler" else None
        return advice.command("dead-letters retry", all=True, group=self._table.group, handler=handler)

    def _with_more_room(self) -> str:
        """The command with a limit that holds even if this whole batch fails, and leaves room after it."""
        stored = self._table.count(waiting_too=False)
        return advice.again(max_dead_letters=max(10 * self._limit, stored + self._records))

    def _keep_last_of_each_key(self, runs: Runs) -> None:
        if self._failures:
            last = {id(each) for run in runs.values() for each in {r.key(): r for r in run}.values()}
            self._failures = [f for f in self._failures if id(f[0]) in last or f[0].key() is None]


def _superseded(earlier: Sequence[DeadLetter], runs: Runs) -> list[int]:
    touched = {(dead_letter.topic, dead_letter.partition) for dead_letter in earlier}
    keys = {partition: set(map(Message.key, runs.get(partition, ()))) for partition in touched}
    return [
        dead_letter.id
        for dead_letter in earlier
        if dead_letter.key in keys[dead_letter.topic, dead_letter.partition]
    ]
