from opentelemetry import baggage, context, trace

from relay import outbox, testing

PARENT = "00-00000000000000000000000000000abc-0000000000000def-01"


def in_span():
    state = trace.TraceState([("vendor", "x")])
    return trace.use_span(
        trace.NonRecordingSpan(trace.SpanContext(0xABC, 0xDEF, False, trace.TraceFlags(1), state))
    )


def test_event_carries_the_current_span_and_no_baggage(memory):
    mine = {"tenant": "7"}
    token = context.attach(baggage.set_baggage("user", "private"))
    with in_span():
        outbox.enqueue(memory, "order", 1, "Inside", {}, headers=mine)
        outbox.enqueue(memory, "order", 1, "Forwarded", {}, headers={"traceparent": "theirs"})
    context.detach(token)
    outbox.enqueue(memory, "order", 1, "Outside", {})

    assert [event.headers for event in testing.events(memory)] == [
        {"traceparent": PARENT, "tracestate": "vendor=x", "tenant": "7"},
        {"traceparent": "theirs"},
        {},
    ]
    assert mine == {"tenant": "7"}
