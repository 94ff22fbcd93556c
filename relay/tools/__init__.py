"""The everyday Kafka commands: replay, produce and consume."""
