"""Every setting of the servers and of Debezium that is not a default. The relay only turns TLS off."""

from scripts.servers.debezium import Config

MYSQL: Config = {"innodb_buffer_pool_size": "3G", "innodb_redo_log_capacity": "2G"}
TOPIC = {"max.message.bytes": str(100 << 20)}

CONNECT_JVM = ("-Xms3g", "-Xmx3g", "-XX:+UseParallelGC")

SOURCE: Config = {
    "include.schema.changes": "false",
    "extended.headers.enabled": "false",
    "statistics.metrics.enabled": "false",
    "snapshot.locking.mode": "none",
    "database.ssl.mode": "disabled",
    "producer.override.compression.type": "lz4",
}
FOR_RATE: Config = {
    **SOURCE,
    "max.batch.size": 32768,
    "max.queue.size": 131072,
    "poll.interval.ms": 5,
    "producer.override.batch.size": 1_000_000,
    "producer.override.linger.ms": 5,
    "producer.override.max.request.size": 10 << 20,
    "producer.override.buffer.memory": 256 << 20,
}
# A queue of the usual length would not fit the heap.
FOR_LARGE_RECORDS: Config = {"max.batch.size": 128, "max.queue.size": 512}
# The producer reserves a whole batch for each topic.
FOR_MANY_TOPICS: Config = {"producer.override.batch.size": 65536}
FOR_DELAY: Config = {**SOURCE, "poll.interval.ms": 1, "producer.override.linger.ms": 0}

SINK: Config = {
    "batch.size": 10000,
    "schema.evolution": "none",
    "consumer.override.isolation.level": "read_committed",
    "consumer.override.max.poll.records": 10000,
    "consumer.override.max.partition.fetch.bytes": 16 << 20,
}
# Without it, each turn from updates to deletes ends a batch.
FOR_MIXED_CHANGES: Config = {"use.reduction.buffer": "true"}

# As Kafka's own shell scripts start them.
TOOL_JVM = ("-Xmx512m", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")
CONSOLE_PRODUCER = ("compression.type=lz4", "batch.size=900000", "linger.ms=5", "acks=all")
