"""The relay's and the sink's spans. Only a record that carries a trace context gets one."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from itertools import islice

from confluent_kafka import Message
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from relay.kafka.headers import kept_headers
from relay.kafka.records import Headers, Run

_PARENT = "traceparent"
_ODD_DIGITS = tuple("13579bdf")
_PROPAGATOR = TraceContextTextMapPropagator()
# Seconds. A collector that is down must not hold up the end of the process for long.
_EXPORT_TIMEOUT = 2
_TIMEOUTS = ("OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_EXPORTER_OTLP_TRACES_TIMEOUT")


class Spans:
    def __init__(self, name: str) -> None:
        named = {} if os.environ.get("OTEL_SERVICE_NAME") else {"service.name": name}
        self._provider = TracerProvider(resource=Resource.create(named), shutdown_on_exit=False)
        timeout = None if any(map(os.environ.get, _TIMEOUTS)) else _EXPORT_TIMEOUT
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(timeout=timeout)))
        # A handler's own spans use this exporter too, unless its module has set up a provider.
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(self._provider)
        self._tracer = self._provider.get_tracer("relay")
        self._applying: dict[tuple[object, object, object], Span] = {}
        # The SDK would log a line for every span that it drops in a backlog. Keep its warnings about spans.
        logging.getLogger("opentelemetry.sdk").setLevel(logging.ERROR)
        logging.getLogger("opentelemetry.sdk.trace").setLevel(logging.WARNING)

    def close(self) -> None:
        self._provider.shutdown()

    def publishing(self, runs: Sequence[Run]) -> tuple[Sequence[Run], Callable[[], None]]:
        spans: list[Span] = []
        traced = [self._with_spans(run, spans) for run in runs]

        # The spans of a batch that is never committed never end, so they are not exported.
        def committed() -> None:
            for span in spans:
                span.end()

        return traced, committed

    @contextmanager
    def applying(self, messages: Iterable[Message]) -> Iterator[None]:
        for message in messages:
            topic, partition, offset = message.topic(), message.partition(), message.offset()
            if span := self._start("process", str(topic), kept_headers(message), SpanKind.CONSUMER):
                span.set_attribute("messaging.destination.partition.id", str(partition))
                span.set_attribute("messaging.kafka.offset", offset or 0)
                self._applying[topic, partition, offset] = span
        try:
            yield
        except Exception as error:
            # Only the error's type, because its message may quote a record.
            for span in self._applying.values():
                span.set_status(StatusCode.ERROR, type(error).__name__)
            raise
        finally:
            for span in self._applying.values():
                span.end()
            self._applying.clear()

    def handling(self, topic: str, partition: int, offset: int) -> AbstractContextManager[object]:
        span = self._applying.get((topic, partition, offset))
        return nullcontext() if span is None else _current(span)

    def _with_spans(self, run: Run, spans: list[Span]) -> Run:
        if run.headers is None:
            return run

        def continued(headers: Headers | None) -> Headers | None:
            if (span := self._start("send", run.topic, headers, SpanKind.PRODUCER)) is None:
                return headers
            spans.append(span)
            # Consumers become children of this span, in the application's trace.
            carrier: dict[str, str] = {}
            _PROPAGATOR.inject(carrier, trace.set_span_in_context(span))
            pairs = headers.items() if isinstance(headers, dict) else headers or ()
            return [(name, carrier[name].encode() if name == _PARENT else value) for name, value in pairs]

        return replace(run, headers=list(map(continued, islice(run.headers, len(run.values)))))

    def _start(self, operation: str, topic: str, headers: Headers | None, kind: SpanKind) -> Span | None:
        if not headers or _PARENT not in (found := dict(headers)):
            return None
        # Most traces are not sampled, which the last digit shows far quicker than parsing does.
        if not _text(found[_PARENT]).endswith(_ODD_DIGITS):
            return None
        texts = {name: _text(found.get(name)) for name in (_PARENT, "tracestate", "id")}
        parent = _PROPAGATOR.extract(texts)
        if not trace.get_current_span(parent).get_span_context().trace_flags.sampled:
            return None
        attributes = {
            "messaging.system": "kafka",
            "messaging.operation.type": operation,
            "messaging.destination.name": topic,
            "messaging.message.id": texts["id"],
        }
        span = self._tracer.start_span(f"{operation} {topic}", parent, kind, attributes)
        return span if span.is_recording() else None


@contextmanager
def _current(span: Span) -> Iterator[None]:
    with trace.use_span(span, record_exception=False, set_status_on_exception=False):
        try:
            yield
        except Exception as error:
            span.set_status(StatusCode.ERROR, type(error).__name__)
            raise


def _text(value: bytes | str | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""
