"""A plain producer. It sends in bursts, so that some of the consumer's batches fill and others time out."""

import itertools
import json

import click
from confluent_kafka import KafkaError, Message, Producer

from relay.core.shutdown import Shutdown

BURST = 25
PAUSE_SECONDS = 3


def report(error: KafkaError | None, record: Message) -> None:
    print(error or f"Sent to partition {record.partition()}, offset {record.offset()}", flush=True)


@click.command()
@click.argument("topic")
@click.argument("brokers", envvar="RELAY_BROKERS")
def main(topic: str, brokers: str) -> None:
    shutdown = Shutdown()
    shutdown.listen()
    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
    numbers = itertools.count(1)
    while not shutdown.requested:
        for number in itertools.islice(numbers, BURST):
            producer.produce(topic, json.dumps({"visit": number}), f"user-{number % 7}", on_delivery=report)
        producer.flush(10)
        shutdown.sleep(PAUSE_SECONDS)


if __name__ == "__main__":
    main()
