"""How rows are written as Kafka records."""
