"""Paces the snapshots that cascades call for."""

import time

from relay.cdc.generations.store import GenerationStore

# So they take at most a tenth of the time.
_REST_FACTOR = 9
_SHORTEST_REST = 1.0


class Refresher:
    def __init__(self, ledger: GenerationStore) -> None:
        self._ledger = ledger
        self._started_at: float | None = None
        self._rested_at = 0.0

    def step(self, *, hurry: bool = False) -> None:
        """Call it when the stream has caught up. `hurry` cuts the rest short."""
        ledger, now = self._ledger, time.monotonic()
        if ledger.outstanding:
            return
        if self._started_at is not None:
            self._rested_at = now + max(_REST_FACTOR * (now - self._started_at), _SHORTEST_REST)
            self._started_at = None
        if ledger.stale and (hurry or now >= self._rested_at):
            self._started_at = now
            for name in list(ledger.stale):
                ledger.begin(name, ledger.live[name].stale or "")
