"""Each revision spells out its own SQL, so that it stays as it was when `relay.outbox.table` moves on."""
