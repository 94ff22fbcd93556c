"""Writes records in Kafka transactions that a test ends as it likes."""

from confluent_kafka import Producer

from tests.support.waiting import TIMEOUT


class Transactions:
    def __init__(self, server, topic):
        self._topic = topic
        self._producer = Producer(
            {"bootstrap.servers": server.bootstrap, "transactional.id": f"{topic}-writer"}
        )
        self._producer.init_transactions(TIMEOUT)

    def begin(self, *values):
        self._producer.begin_transaction()
        for value in values:
            self._producer.produce(self._topic, value, partition=0)
        assert self._producer.flush(TIMEOUT) == 0
        return self

    def commit(self):
        self._producer.commit_transaction(TIMEOUT)

    def abort(self):
        self._producer.abort_transaction(TIMEOUT)
