"""Alembic revisions of the outbox's tables. `relay.outbox.migrate` runs them."""
