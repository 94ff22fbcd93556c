"""Keeps the values of excluded columns out of Kafka, under any later name."""
