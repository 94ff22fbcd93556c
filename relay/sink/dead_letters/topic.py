"""Copies dead letters to their topic: after their transaction, and so at least once."""

from collections.abc import Collection
from functools import cached_property

from confluent_kafka import KafkaError, Message, Producer

from relay.core import advice
from relay.core.errors import Retry, Stop
from relay.kafka.admin import Admin
from relay.kafka.cluster import REQUEST_TIMEOUT, Cluster
from relay.kafka.errors import translate, translated
from relay.kafka.headers import HeaderList, kept_headers
from relay.mysql.session import Session
from relay.sink.applier import Partition
from relay.sink.dead_letters.table import DeadLetter, mark_copied, read_dead_letters, read_record

_PAGE = 500
# max.message.bytes limits a whole batch, which may hold this much besides the largest record.
_BATCH_BYTES = 1024 * 1024
_UNSENT_BYTES = 8 * 1024 * 1024


class DeadLetterTopic:
    def __init__(self, cluster: Cluster, group: str, topic: str) -> None:
        self._cluster = cluster
        self._group = group
        self._topic = topic
        self._place = f"{cluster}, topic {topic}"
        self._errors: list[KafkaError] = []
        self._largest = 0

    @cached_property
    def _producer(self) -> Producer:
        with Admin(self._cluster) as admin:
            admin.ensure(self._topic, partitions=1)
        self._errors.clear()
        return self._cluster.producer()

    def copy_new(self, session: Session, partitions: Collection[Partition]) -> None:
        if not partitions:
            return
        where = "group_id = %s AND copied = FALSE AND (topic, partition_id) IN %s"
        while page := read_dead_letters(session, where, [self._group, list(partitions)], _PAGE):
            try:
                self._send(session, page)
            except Retry:
                self.close()
                raise
            mark_copied(session, [dead_letter.id for dead_letter in page])

    def close(self) -> None:
        # The producer's own `close` would wait for every record.
        vars(self).pop("_producer", None)

    def _send(self, session: Session, page: list[DeadLetter]) -> None:
        unsent = 0
        for dead_letter in page:
            if (record := read_record(session, dead_letter)) is None:
                continue
            headers = [*kept_headers(record), *_origin_headers(dead_letter)]
            self._largest = max(self._largest, len(record) + len(dead_letter.key or b""))
            with translated(self._place):
                self._producer.produce(
                    self._topic,
                    record.value(),
                    dead_letter.key,
                    headers=list(headers),
                    on_delivery=self._on_delivery,
                )
            if (unsent := unsent + len(record)) > _UNSENT_BYTES:
                self._flush()
                unsent = 0
        self._flush()

    def _on_delivery(self, error: KafkaError | None, _record: Message) -> None:
        if error:
            self._errors.append(error)

    def _flush(self) -> None:
        with translated(self._place):
            left = self._producer.flush(REQUEST_TIMEOUT)
        for error in self._errors:
            if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
                limit = f"max.message.bytes={2 * (self._largest + _BATCH_BYTES)}"
                raise Stop(
                    f"{self._place}: a dead letter is too large for it. "
                    f"Run {advice.command('topics alter', self._topic, config=limit)}."
                )
            raise translate(error, self._place)
        if left:
            raise Retry(f"{self._place}: writing a dead letter timed out.")


def _origin_headers(dead_letter: DeadLetter) -> HeaderList:
    return [
        (f"dead-letter.{name}", str(getattr(dead_letter, name)).encode())
        for name in ("id", "group", "topic", "partition", "offset", "cause")
    ]
