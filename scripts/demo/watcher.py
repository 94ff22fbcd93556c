"""An ordinary consumer. It prints each order event with its delay, or each change of a row."""

import json
import time
from contextlib import closing
from datetime import datetime
from typing import cast

import click
from confluent_kafka import Consumer, Message

from relay.core.shutdown import Shutdown

OPERATIONS = {"r": "snapshot", "c": "insert", "u": "update", "d": "delete"}


def event(record: Message) -> str:
    order = json.loads(record.value() or b"")
    delay_ms = (time.time() - datetime.fromisoformat(order["at"]).timestamp()) * 1000
    kind = cast(bytes, dict(record.headers() or ())["type"]).decode()
    what = f"order {(record.key() or b'').decode():<5} {order['product']:<7} {order['total']:>7}"
    return f"{kind:<12} {what}  {delay_ms:.0f} ms after enqueue"


def change(record: Message) -> str:
    if (value := record.value()) is None:
        return f"{'tombstone':<10} {(record.key() or b'').decode()}"
    envelope = json.loads(value)
    return f"{OPERATIONS[envelope['op']]:<10} {json.dumps(envelope['after'] or envelope['before'])}"


@click.command()
@click.argument("topic")
@click.argument("brokers", envvar="RELAY_BROKERS")
def main(topic: str, brokers: str) -> None:
    describe = event if topic.startswith("outbox.") else change
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": f"watcher-{topic}",
            "auto.offset.reset": "earliest",
            # Without it, records of a transaction that the relay aborted would show too.
            "isolation.level": "read_committed",
            "topic.metadata.refresh.interval.ms": 1000,  # The topic may not exist yet.
        }
    )
    consumer.subscribe([topic], on_assign=lambda *_: print("Waiting for records.", flush=True))
    shutdown = Shutdown()
    shutdown.listen()
    with closing(consumer):
        while not shutdown.requested:
            record = consumer.poll(0.5)
            if record is not None and not record.error():
                try:
                    print(describe(record), flush=True)
                except (ValueError, KeyError, TypeError):  # Not the demo's own: someone is trying things.
                    print(record.key(), record.value(), flush=True)


if __name__ == "__main__":
    main()
