"""One MySQL and one Kafka in one directory."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.servers.kafka import Kafka
from scripts.servers.mysql import MySQL
from scripts.servers.process import ROOT, processes_in
from scripts.servers.server import Server

DEFAULT_DIRECTORY = ROOT / ".run"


def start_together(*servers: Server, detach: bool = False) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda server: server.start(detach=detach), servers))


class Stack:
    def __init__(self, directory: Path | str = DEFAULT_DIRECTORY) -> None:
        self.directory = Path(directory).resolve()
        self.mysql = MySQL(self.directory / "mysql", port=self.usual_port(3306))
        self.kafka = Kafka(self.directory / "kafka", port=self.usual_port(9092))

    def usual_port(self, port: int) -> int | None:
        """Only the default stack prefers the well-known ports. Those of tests keep off them."""
        return port if self.directory == DEFAULT_DIRECTORY else None

    def up(self) -> None:
        start_together(self.mysql, self.kafka, detach=True)

    def down(self) -> list[str]:
        """Stop all that was started under this directory, and return the names. The data stays."""
        running = [process for process in processes_in(self.directory) if process.running]
        for process in running:
            process.stop()
        return [process.name for process in running]
