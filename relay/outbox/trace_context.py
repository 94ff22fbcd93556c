"""The W3C trace context of the span in which an event is enqueued."""

import sys
from collections.abc import Callable
from functools import cache


def current_trace_headers() -> dict[str, str]:
    headers: dict[str, str] = {}
    # No span can be open in a program that has not imported OpenTelemetry.
    if "opentelemetry.trace" in sys.modules:
        _injector()(headers)
    return headers


@cache
def _injector() -> Callable[[dict[str, str]], None]:
    # Not the application's own propagator, which would also publish its baggage.
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator().inject
