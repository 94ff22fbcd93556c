"""Change capture with one column hashed, one masked and one truncated."""

import hashlib
from contextlib import AbstractContextManager

from scripts.bench import shapes, tuning
from scripts.bench.arena import Arena, Scenario
from scripts.bench.cdc import LOADS, Capture, inserted
from scripts.bench.figures import Figure
from scripts.bench.topics import Output
from scripts.bench.workers import Worker

_SALT = "benchmark"
_MASKED = {
    "email": lambda text: hashlib.sha256(f"{_SALT}{text}".encode()).hexdigest(),
    "status": lambda _text: "*" * 8,
    "note": lambda text: text and text[:20],
}


class MaskedCapture(Capture):
    def ours(self, name: str) -> AbstractContextManager[Worker]:
        (salt := self.arena.directory / "salt").write_text(_SALT)
        return self.arena.relay(
            *self._tables.relay_arguments(name, snapshot=self._snapshot),
            *(*self.delivery, "--format", self._format),
            *("--hash-column", "t0.email=v2:SHA-256", "--hash-salt-file", str(salt)),
            *("--mask-column", "t0.status=8", "--truncate-column", "t0.note=20"),
        )

    def theirs(self, name: str) -> AbstractContextManager[Worker]:
        table = f"{self._tables.database}.t0"
        config = self._tables.connector(name, self.exactly_once) | tuning.FOR_RATE
        config |= {
            f"column.mask.hash.v2.SHA-256.with.salt.{_SALT}": f"{table}.email",
            "column.mask.with.8.chars": f"{table}.status",
            "column.truncate.to.20.chars": f"{table}.note",
        }
        return self.arena.connector(name, config, None if self._snapshot else self._tables.start)

    def check(self, output: Output) -> None:
        self._tables.check(output, self._operation, masks=_MASKED)


def capture(load: str) -> Scenario:
    def scenario(arena: Arena) -> list[Figure]:
        race = MaskedCapture(inserted(arena, shapes.NARROW, arena.rows), load, "debezium", True)
        return [race.figure(f"Three masked columns, {LOADS[load]}")]

    return scenario
