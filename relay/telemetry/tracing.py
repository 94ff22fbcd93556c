"""The tracing hooks that the loops call. They do nothing until `traced_service` turns tracing on."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from confluent_kafka import Message

from relay.core.errors import BadInput
from relay.kafka.records import Run

if TYPE_CHECKING:
    from relay.telemetry.spans import Spans

log = logging.getLogger(__name__)

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_NOTHING = nullcontext()
_spans: "Spans | None" = None


@contextmanager
def traced_service(name: str) -> Iterator[None]:
    """Tracing is on where OpenTelemetry's own variables name a collector."""
    global _spans
    variable = next(filter(_setting, _ENDPOINTS), None)
    if variable is None or not _is_wanted():
        yield
        return
    try:
        from relay.telemetry.spans import Spans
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


def _is_wanted() -> bool:
    if _setting("OTEL_SDK_DISABLED") == "true" or _setting("OTEL_TRACES_EXPORTER") == "none":
        return False
    # Only a warning, because a platform may set these variables for all its processes.
    if (_setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("OTEL_EXPORTER_OTLP_PROTOCOL")) == "grpc":
        log.warning(
            "No spans are sent, because the relay does not speak gRPC. Give it the collector's HTTP port, "
            "usually 4318, and set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf."
        )
        return False
    return True


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()


def publishing(runs: Sequence[Run]) -> tuple[Sequence[Run], Callable[[], None] | None]:
    """Gives each traced record a span. Returns them, and what to call once they are committed."""
    return (runs, None) if _spans is None else _spans.publishing(runs)


def applying(messages: Iterable[Message]) -> AbstractContextManager[None]:
    """Gives each traced record a span that lasts as long as the block."""
    return _NOTHING if _spans is None else _spans.applying(messages)


def handling(topic: str, partition: int, offset: int) -> AbstractContextManager[object]:
    """Inside `applying`, makes one record's span the parent of whatever a handler traces or enqueues."""
    return _NOTHING if _spans is None else _spans.handling(topic, partition, offset)
