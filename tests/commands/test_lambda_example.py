"""The producer in an AWS Lambda handler."""

import json
import sys
from types import SimpleNamespace

import pytest

from examples import lambda_producer
from examples.lambda_producer import handler


def context(seconds=60):
    return SimpleNamespace(aws_request_id="r-1", get_remaining_time_in_millis=lambda: seconds * 1000)


@pytest.fixture(autouse=True)
def cold_start(monkeypatch, kafka, name):
    monkeypatch.setenv("KAFKA_BROKERS", kafka.bootstrap)
    monkeypatch.setenv("KAFKA_TOPIC", name)
    yield
    lambda_producer.producer.cache_clear()


def test_invocations_share_one_client(topics, name):
    topics.create(name)

    first = handler({"body": "é", "queryStringParameters": {"key": "k"}}, context())
    second = handler({"body": "/wA=", "isBase64Encoded": True, "queryStringParameters": None}, context())

    assert [json.loads(each["body"])["offset"] for each in (first, second)] == [0, 1]
    assert [(each.key, each.value) for each in topics.read(name)] == [
        (b"k", "é".encode()),
        (None, b"\xff\x00"),
    ]
    assert lambda_producer.producer.cache_info().misses == 1


def test_record_is_in_kafka_although_the_process_never_runs_again(relay, topics, name, request):
    topics.create(name)
    script = (
        "import os, signal; from tests.commands.test_lambda_example import context, handler; "
        "handler({'body': 'last'}, context()); os.kill(os.getpid(), signal.SIGKILL)"
    )

    relay.spawn(sys.executable, "-c", script, cwd=request.config.rootpath).wait()

    assert [each.value for each in topics.read(name)] == [b"last"]


def test_record_that_was_not_confirmed_is_an_error_and_is_not_sent_later(topics, name):
    failed = handler({"body": "lost"}, context(seconds=1))
    topics.create(name)
    handler({"body": "kept"}, context())

    assert failed["statusCode"] == 503
    assert [each.value for each in topics.read(name)] == [b"kept"]
