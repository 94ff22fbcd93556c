"""The publishing loop and everything else that talks to Kafka."""
