"""Where the loops touch tracing. Until `traced_service` turns it on, each of these does nothing."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from confluent_kafka import Message

from relay.errors import BadInput
from relay.kafka.source import Batch

if TYPE_CHECKING:
    from relay.monitor.spans import Spans

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_NOTHING = nullcontext()
_spans: "Spans | None" = None


@contextmanager
def traced_service(name: str) -> Iterator[None]:
    """Tracing is on where OpenTelemetry's own variables name a collector."""
    global _spans
    variable = next((each for each in _ENDPOINTS if os.environ.get(each)), None)
    if variable is None or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        yield
        return
    try:
        from relay.monitor.spans import Spans
    except ImportError:
        raise BadInput(
            f"{variable} is set, but OpenTelemetry is not installed. "
            "Install the extra outbox-relay[otel], or set OTEL_SDK_DISABLED=true."
        ) from None
    _spans = Spans(name)
    try:
        yield
    finally:
        _spans.close()
        _spans = None


def publishing(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Gives each traced record a span that ends when the record is committed."""
    return batches if _spans is None else map(_spans.publishing, batches)


def applying(messages: Iterable[Message]) -> AbstractContextManager[None]:
    """Gives each traced record a span that lasts as long as the block."""
    return _NOTHING if _spans is None else _spans.applying(messages)


def handling(topic: str, partition: int, offset: int) -> AbstractContextManager[object]:
    """Inside `applying`, makes one record's span the parent of whatever a handler traces or enqueues."""
    return _NOTHING if _spans is None else _spans.handling(topic, partition, offset)
