import socket
import sys

import pytest

from scripts.servers.jaeger import Jaeger
from scripts.servers.process import free_port
from tests.support.topics import headers
from tests.support.waiting import wait_until

APPLICATION = """
import sys
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from sqlalchemy import create_engine
from relay import outbox

provider = TracerProvider(resource=Resource.create({"service.name": "app"}))
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
with create_engine(sys.argv[1]).begin() as connection:
    outbox.enqueue(connection, sys.argv[2], 1, "Untraced", {})
    with provider.get_tracer("app").start_as_current_span("checkout"):
        outbox.enqueue(connection, sys.argv[2], 1, "Paid", {})
"""
HANDLER = """
from opentelemetry import trace

def handle(events, connection):
    with events[-1].span(), trace.get_tracer("views").start_as_current_span("update view"):
        pass
"""
INSERT = "INSERT INTO outbox (aggregate_type, aggregate_id, event_type, headers) VALUES (%s, '1', 'Paid', %s)"
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def test_one_trace_runs_from_the_app_through_the_relay_to_the_handler(
    shop, make_db, relay, server_directory, tmp_path
):
    jaeger = Jaeger(server_directory()).start()
    relay.env |= jaeger.env
    (tmp_path / "views.py").write_text(HANDLER)
    target = make_db("views")

    assert relay.spawn(sys.executable, "-c", APPLICATION, shop.db.url, shop.db.name).wait().code == 0
    relay.ok("outbox", "--drain")
    relay.ok(
        "sink",
        "--db",
        target.url,
        "--topic",
        shop.topic,
        "--handler",
        "views:handle",
        "--drain",
        cwd=tmp_path,
    )

    [trace] = wait_until(
        lambda: [each for each in jaeger.traces("app") if len(each["spans"]) >= 4], "4 spans"
    )
    child_of = {next((each["spanID"] for each in span["references"]), None): span for span in trace["spans"]}
    chain, parent = [], None
    while span := child_of.get(parent):
        chain.append((trace["processes"][span["processID"]]["serviceName"], span["operationName"]))
        parent = span["spanID"]
    assert chain == [
        ("app", "checkout"),
        (shop.name, f"send {shop.topic}"),
        (f"sink-{target.name}", f"process {shop.topic}"),
        (f"sink-{target.name}", "update view"),
    ]
    assert len(jaeger.traces(shop.name)) == 1


def test_odd_contexts_and_a_dead_collector_hold_nothing_up(shop, relay, topics):
    sampled, unsampled = (f"00-{TRACE}-00f067aa0ba902b7-{flags}" for flags in ("01", "00"))
    for parent in (sampled, unsampled, "nonsense"):
        shop.db.execute(INSERT, [shop.db.name, f'{{"traceparent": "{parent}"}}'])

    relay.ok("outbox", "--drain", env={"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}"})

    continued, *others = [headers(record)["traceparent"].decode() for record in topics.read(shop.topic)]
    assert continued != sampled
    assert continued.startswith(f"00-{TRACE}-")
    assert others == [unsampled, "nonsense"]


@pytest.mark.parametrize(
    "setting", [{"OTEL_TRACES_EXPORTER": "none"}, {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}]
)
def test_collector_that_is_not_meant_for_our_spans_gets_none(shop, relay, topics, setting):
    parent = f"00-{TRACE}-00f067aa0ba902b7-01"
    shop.db.execute(INSERT, [shop.db.name, f'{{"traceparent": "{parent}"}}'])
    relay.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"

    log = relay.ok("outbox", "--drain", env=setting).stderr

    assert [headers(record)["traceparent"] for record in topics.read(shop.topic)] == [parent.encode()]
    assert ("gRPC" in log) == ("grpc" in setting.values())


def test_without_a_collector_the_context_passes_through_and_nothing_is_loaded(shop, relay, topics):
    parent = f"00-{TRACE}-00f067aa0ba902b7-01"
    shop.db.execute(INSERT, [shop.db.name, f'{{"traceparent": "{parent}"}}'])

    imports = relay.ok("outbox", "--drain", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr

    assert [headers(record)["traceparent"] for record in topics.read(shop.topic)] == [parent.encode()]
    assert "relay.telemetry.tracing" in imports
    assert "opentelemetry" not in imports
    assert "prometheus" not in imports


BACKLOG = """
import logging
from opentelemetry import trace
from relay.telemetry.spans import Spans

logging.basicConfig()
Spans("relay")
for _ in range(2000):
    trace.get_tracer("handler").start_span("work").end()
"""


def test_spans_dropped_in_a_backlog_are_not_logged(relay):
    with socket.create_server(("127.0.0.1", 0)) as silent_collector:
        settings = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent_collector.getsockname()[1]}",
            "OTEL_BSP_MAX_QUEUE_SIZE": "4",
            "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "2",
        }
        ended = relay.spawn(sys.executable, "-c", BACKLOG, env=settings).wait()

    assert (ended.code, ended.stderr) == (0, "")
