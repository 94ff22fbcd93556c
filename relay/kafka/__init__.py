"""Kafka clients: security, administration, reading, writing and group membership."""
