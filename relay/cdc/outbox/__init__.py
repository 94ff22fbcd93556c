"""`--outbox-table`: publishes the rows inserted into an outbox as events."""
