"""An AWS Lambda handler that publishes what API Gateway hands it. It needs only confluent-kafka.

Set KAFKA_BROKERS and KAFKA_TOPIC, and name `lambda_producer.handler` as the function's handler.
KAFKA_PROPERTIES may hold more client properties as a JSON object, such as those for TLS and SASL.
"""

import base64
import json
import os
from functools import cache
from typing import Any

from confluent_kafka import KafkaError, Message, Producer

# Left for answering, so that the caller gets our error and not Lambda's timeout.
RESERVE_SECONDS = 0.5


@cache
def producer() -> Producer:
    """Lambda keeps the process between invocations, so only a cold start pays for connecting."""
    return Producer(
        {
            "bootstrap.servers": os.environ["KAFKA_BROKERS"],
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "linger.ms": 0,
            **json.loads(os.environ.get("KAFKA_PROPERTIES", "{}")),
        }
    )


def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    body = event.get("body")
    if not body:
        return answer(400, error="Send the record as the request's body.")
    value = base64.b64decode(body) if event.get("isBase64Encoded") else body.encode()
    key = (event.get("queryStringParameters") or {}).get("key")

    reports: list[tuple[KafkaError | None, Message]] = []
    producer().produce(
        os.environ["KAFKA_TOPIC"],
        value,
        key,
        headers={"request-id": context.aws_request_id},
        on_delivery=lambda error, message: reports.append((error, message)),
    )
    # Lambda freezes the process as soon as the handler returns, and may never thaw it.
    # A record that is still in the client's buffer would then be lost.
    producer().flush(max(context.get_remaining_time_in_millis() / 1000 - RESERVE_SECONDS, 0))

    if not reports or reports[0][0]:
        cause = reports[0][0].str() if reports and reports[0][0] else "no answer in time"
        # Otherwise a later invocation would send the record that this one reports as failed.
        producer().purge(blocking=False)
        producer.cache_clear()
        return answer(503, error=f"Kafka did not confirm the record: {cause}.")
    message = reports[0][1]
    return answer(200, partition=message.partition(), offset=message.offset())


def answer(status: int, **fields: object) -> dict[str, Any]:
    return {"statusCode": status, "headers": {"content-type": "application/json"}, "body": json.dumps(fields)}
