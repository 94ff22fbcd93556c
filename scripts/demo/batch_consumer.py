"""A plain consumer that works in batches. It commits when one is full, or has waited long enough."""

import time
from contextlib import closing

import click
from confluent_kafka import Consumer, Message

from relay.core.shutdown import Shutdown


def next_batch(consumer: Consumer, size: int, timeout: float, shutdown: Shutdown) -> list[Message]:
    """The time counts from the batch's first record."""
    batch: list[Message] = []
    deadline = float("inf")
    while len(batch) < size and not shutdown.requested and (left := deadline - time.monotonic()) > 0:
        record = consumer.poll(min(left, 0.2))
        if record is None:
            continue
        if record.error():
            print(record.error(), flush=True)
        else:
            batch.append(record)
            deadline = min(deadline, time.monotonic() + timeout)
    return batch


@click.command()
@click.argument("topic")
@click.argument("brokers", envvar="RELAY_BROKERS")
@click.option("--group", default="batch-consumer")
@click.option("--batch-size", type=click.IntRange(1), default=10)
@click.option("--batch-timeout", type=click.FloatRange(0), default=1.5, help="In seconds.")
def main(topic: str, brokers: str, group: str, batch_size: int, batch_timeout: float) -> None:
    shutdown = Shutdown()
    shutdown.listen()
    settings = {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    with closing(Consumer({"bootstrap.servers": brokers, **settings})) as consumer:
        consumer.subscribe([topic], on_assign=lambda *_: print("Waiting for records.", flush=True))
        while batch := next_batch(consumer, batch_size, batch_timeout, shutdown):
            # The work goes here, before the commit, so that a crash repeats a batch and never loses one.
            consumer.commit(asynchronous=False)
            reason = "size" if len(batch) == batch_size else "time"
            last = (batch[-1].value() or b"").decode(errors="replace")
            print(f"Committed {len(batch):>2} records, by {reason}; the last was {last}", flush=True)


if __name__ == "__main__":
    main()
