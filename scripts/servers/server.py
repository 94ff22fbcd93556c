"""What every local server shares: a directory, remembered ports, and a start that is safe to repeat."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from scripts.servers.cache import locked
from scripts.servers.errors import PortTaken
from scripts.servers.process import Process, free_port

PORT_ATTEMPTS = 5


class Server(ABC):
    """All state is in `directory`, so a new object on the same one controls the running server."""

    def __init__(self, directory: Path | str, names: Sequence[str], ports: Mapping[str, int | None]) -> None:
        self.directory = Path(directory).resolve()
        self.processes = [Process(self.directory, name) for name in names]
        self._preferred_ports = dict(ports)
        self._ports_file = self.directory / "ports.json"

    @abstractmethod
    def _launch(self, detach: bool) -> None:
        """Spawn the processes on `self.ports`, and return when they answer."""

    @property
    def ports(self) -> dict[str, int]:
        return dict(json.loads(self._ports_file.read_text())) if self._ports_file.exists() else {}

    @property
    def running(self) -> bool:
        return all(process.running for process in self.processes)

    @property
    def pid(self) -> int:
        return self.processes[0].pid

    def start(self, *, detach: bool = False) -> Self:
        """Start unless running. It keeps its last ports, and moves only from one that is taken."""
        with locked(self.directory / "start.lock"):
            attempts = PORT_ATTEMPTS
            while not self.running:
                self.stop()
                wanted = {**self._preferred_ports, **self.ports}
                # Renamed into place, since other threads may read it at any time.
                chosen = self._ports_file.with_suffix(".new")
                chosen.write_text(json.dumps({key: free_port(port) for key, port in wanted.items()}))
                chosen.replace(self._ports_file)
                try:
                    self._launch(detach)
                    break
                except BaseException as error:
                    self.kill()
                    attempts -= 1
                    if not (isinstance(error, PortTaken) and attempts):
                        raise
        return self

    def stop(self) -> None:
        for process in self.processes:
            process.stop()

    def kill(self) -> None:
        for process in self.processes:
            process.kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
