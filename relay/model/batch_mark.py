"""The header that orders a data record among those of all its relay's topics and partitions."""

from typing import NamedTuple, Self

from relay.core.errors import BadRecord
from relay.core.stored import Damaged, require_version

FORMAT_VERSION = 1
BATCH_HEADER = "batch"


class BatchMark(NamedTuple):
    """Every data record of one batch has the same mark, and all of them commit in one Kafka transaction.

    The batches up to any number hold the source's changes up to one place in its binlog. That place lies
    between two source transactions unless the batch `continues`. A *span* is a series of batches that
    continue, and the next one, which ends it. The schema topic has the number of the last batch that ended
    a span, as `SchemaTopic.span_end`, since that batch may have no record in the topics that a sink reads.
    """

    # Grows for each relay name, with gaps.
    number: int
    # Where a source transaction goes on in a later batch: the number of the span's first batch.
    span_start: int | None = None

    @property
    def continues(self) -> bool:
        return self.span_start is not None

    def encode(self) -> bytes:
        return " ".join(str(each) for each in (FORMAT_VERSION, *self) if each is not None).encode()

    @classmethod
    def decode(cls, value: bytes | None) -> Self:
        try:
            version, *words = (value or b"").split(b" ")
            require_version(int(version), FORMAT_VERSION, f"A record's {BATCH_HEADER} header")
            return cls(*map(int, words))
        except (ValueError, TypeError, Damaged):
            raise BadRecord(
                f"The record's {BATCH_HEADER} header is not one that `relay cdc` wrote."
            ) from None
