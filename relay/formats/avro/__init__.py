"""Avro, as Confluent's converter writes it from Debezium's schemas."""
