"""Writes records with one producer. In a transaction, they commit together or not at all."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, repeat
from typing import Any, Self

from confluent_kafka import KafkaError, KafkaException, Message

from relay.core.errors import RelayError, Retry
from relay.core.framed import Framed
from relay.core.memory import keep_freed_memory
from relay.core.shutdown import Shutdown
from relay.kafka.admin import Admin
from relay.kafka.cluster import REQUEST_SIZE
from relay.kafka.errors import translate
from relay.kafka.records import Rejected, Run

_TIMEOUT = 30
_WAIT_STEP = 0.5
# A poll of 0.2 s or more would not return with the first delivery report.
_POLL_STEP = 0.1
# How long a commit may still take once the process has been asked to end.
_SHUTDOWN_GRACE = 3.0
_ANY_PARTITION = -1
_FRAME_BYTES_AT_ONCE = 4_000_000
_FRAME_STEPS_UNSENT = 4
_TOO_LARGE = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE}
_REJECTIONS = _TOO_LARGE | {KafkaError.INVALID_RECORD, KafkaError.INVALID_TIMESTAMP, KafkaError.INVALID_MSG}
# What the client reports for records that only shared a failure.
_SIDE_EFFECTS = {KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT, KafkaError._INVALID_DIFFERENT_RECORD}

# What a fatal error becomes when the client raises it from inside a callback.
_MANGLED: tuple[Any, ...] = (SystemError, KafkaError)


class RequestTooLarge(Retry):
    """A topic refused several records that were sent together. Each might fit alone."""


class Writer:
    """With a transactional id, making one blocks until every earlier writer of that id is fenced.

    `write` only queues records, so a failure may come from a later call: Rejected, RequestTooLarge,
    Retry or Stop. The writer is of no use afterwards. Leaving its `with` block aborts what is uncommitted.
    """

    def __init__(
        self,
        admin: Admin,
        transactional_id: str | None,
        shutdown: Shutdown,
        request_size: int | None = None,
    ) -> None:
        self._admin = admin
        self._place = str(admin.cluster)
        self._shutdown = shutdown
        self._transactional = transactional_id is not None
        self._in_transaction = False
        self._failures = failures = _Failures()
        self.request_size = request_size or int(admin.cluster.properties.get("batch.size", REQUEST_SIZE))
        required = {
            "on_delivery": failures.note,
            "delivery.report.only.error": True,
            "batch.size": self.request_size,
            "batch.num.messages": 100_000,
            # The loop bounds what is in flight, so the client's own queue never has to refuse.
            "queue.buffering.max.messages": 0,
            "queue.buffering.max.kbytes": 2**31 - 1,
            # Each topic is seen before it is written to, so a missing one was deleted and will not come.
            "topic.metadata.propagation.max.ms": 3000,
            # Connecting on demand makes the first transaction wait 50 ms, and often 500.
            "enable.sparse.connections": False,
            "message.timeout.ms": _TIMEOUT * 1000,
        }
        if transactional_id is None:
            # Otherwise later records would overtake one that failed.
            required["enable.gapless.guarantee"] = True
        else:
            required |= {"transactional.id": transactional_id, "transaction.timeout.ms": _TIMEOUT * 1000}
        keep_freed_memory()
        self._producer = admin.cluster.producer(required)
        if self._transactional:
            self._await(self._producer.init_transactions, "starting transactions")

    def write(self, run: Run) -> None:
        self._admin.ensure(run.topic)
        nothing = repeat(None)
        calls = map(
            self._producer.produce,
            repeat(run.topic),
            run.values,
            run.keys,
            run.partitions or repeat(_ANY_PARTITION),
            nothing,
            nothing,
            run.timestamps or repeat(0),
            run.headers or nothing,
        )
        try:
            if self._transactional and not self._in_transaction:
                self._producer.begin_transaction()
                self._in_transaction = True
            if isinstance(run.values, Framed):
                # The client copies each value, and with their frames they can be many times a batch's size.
                step = _FRAME_BYTES_AT_ONCE // run.values.frame_size + 1
                for _ in range(0, len(run.values), step):
                    self.flush(leaving=_FRAME_STEPS_UNSENT * step)
                    deque(islice(calls, step), maxlen=0)
            else:
                deque(calls, maxlen=0)
            self._producer.poll(0)
        except KafkaException as exception:
            error: KafkaError = exception.args[0]
            if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
                key, value = max(zip(run.keys, run.values, strict=True), key=lambda pair: _size(*pair))
                raise Rejected(run.topic, key, value, _size(key, value), error.str()) from None
            raise self._failure(error) from None
        except _MANGLED as error:
            raise self._fatal(error) from None

    def flush(self, leaving: int = 0) -> None:
        """Returns once the broker has acknowledged every record, or all but that many."""

        def send(timeout: float) -> None:
            if not leaving:
                self._producer.flush(timeout)
            elif len(self._producer) > leaving:
                self._producer.poll(_POLL_STEP)
            # Records behind a failed one are held until they time out, so a failure ends the wait.
            if len(self._producer) > leaving and not self._failures.error:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, retriable=True))

        self._await(send, "sending records")
        if self._failures.error:
            raise self._failure(self._failures.error)

    def commit(self, last: Run | None = None) -> None:
        """Commits all records. `last` becomes visible only if all the others do."""
        if last:
            if not self._transactional:
                self.flush()
            self.write(last)
        self.flush()
        if self._in_transaction:
            self._await(self._producer.commit_transaction, "committing")
            self._in_transaction = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        with suppress(KafkaException, SystemError):
            self._producer.purge(blocking=False)
            # An open transaction would hold back every read_committed consumer until it timed out.
            if self._in_transaction:
                self._producer.abort_transaction(2)
        del self._producer

    def _await(self, call: Callable[[float], object], doing: str) -> None:
        deadline = time.monotonic() + _TIMEOUT
        while True:
            try:
                call(_WAIT_STEP)
                return
            except KafkaException as exception:
                if not exception.args[0].retriable():
                    raise self._failure(exception.args[0]) from None
            except _MANGLED as error:
                raise self._fatal(error) from None
            if self._shutdown.requested:
                deadline = min(deadline, time.monotonic() + _SHUTDOWN_GRACE)
            if time.monotonic() > deadline:
                raise Retry(f"{self._place}: {doing} timed out. Check that its brokers are running.")

    def _fatal(self, error: BaseException) -> RelayError:
        return self._failure(KafkaError(KafkaError._FATAL, str(getattr(error, "__cause__", None) or error)))

    def _failure(self, error: KafkaError) -> RelayError:
        # Only the delivery reports know why a record failed.
        with suppress(KafkaException, SystemError):
            # A fatal error is raised just before the reports that explain it are queued.
            fatal = error.fatal() or error.code() == KafkaError._FATAL
            self._producer.poll(_WAIT_STEP if fatal and not self._failures.error else 0)
        message, cause = self._failures.message, self._failures.error
        if message is None or cause is None or cause.code() in _SIDE_EFFECTS:
            return translate(self._transaction_error() or error, self._place)
        topic, size = str(message.topic()), _size(message.key(), message.value())
        if cause.code() in _TOO_LARGE and size < self.request_size and self.request_size > 1:
            return RequestTooLarge(
                f"{self._place}: the topic {topic} refuses {self.request_size} bytes at once."
            )
        if cause.code() in _REJECTIONS:
            return Rejected(
                topic,
                message.key(),
                message.value(),
                size,
                cause.str(),
                over_topic_limit=cause.code() in _TOO_LARGE,
            )
        return translate(cause, f"{self._place}, topic {topic}")

    def _transaction_error(self) -> KafkaError | None:
        """Why the client gave up the open transaction. It tells only in answer to a transactional call."""
        try:
            if self._in_transaction:
                self._producer.begin_transaction()
        except KafkaException as exception:
            error: KafkaError = exception.args[0]
            return error if error.fatal() or error.txn_requires_abort() else None
        return None


class _Failures:
    """Finds the delivery report that best explains a failure."""

    def __init__(self) -> None:
        self._reports: list[tuple[KafkaError, Message]] = []

    def note(self, error: KafkaError, message: Message) -> None:
        # The client calls this with a fatal error already raised, and then any call from here would fail.
        self._reports += [(error, message)]

    @property
    def error(self) -> KafkaError | None:
        return max(self._reports, key=_rank)[0] if self._reports else None

    @property
    def message(self) -> Message | None:
        return max(self._reports, key=_rank)[1] if self._reports else None


def _rank(report: tuple[KafkaError, Message]) -> tuple[bool, bool, int]:
    code = report[0].code()
    return code not in _SIDE_EFFECTS, code in _REJECTIONS, len(report[1]) if code in _TOO_LARGE else 0


def _size(key: bytes | None, value: bytes | None) -> int:
    return len(key or b"") + len(value or b"")
