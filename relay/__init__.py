"""MySQL changes into Kafka and back out."""
