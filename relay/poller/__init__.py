"""`relay outbox`: finds new outbox rows, routes them, prunes them and repairs the position."""
