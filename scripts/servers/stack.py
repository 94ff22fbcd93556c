"""One MySQL and one Kafka in one directory."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.servers.kafka import Kafka
from scripts.servers.mysql import MySQL
from scripts.servers.process import processes_in
from scripts.servers.server import Server

ROOT = Path(__file__).resolve().parents[2]
DEFAULT_DIRECTORY = ROOT / ".run"


def start_together(*servers: Server, detach: bool = False) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda server: server.start(detach=detach), servers))


class Stack:
    def __init__(self, directory: Path | str = DEFAULT_DIRECTORY, *, usual_ports: bool = False) -> None:
        self.directory = Path(directory).resolve()
        self.mysql = MySQL(self.directory / "mysql", port=3306 if usual_ports else None)
        self.kafka = Kafka(self.directory / "kafka", port=9092 if usual_ports else None)

    def up(self) -> None:
        start_together(self.mysql, self.kafka, detach=True)

    def down(self) -> list[str]:
        """Stop all that was started under this directory, and return the names. The data stays."""
        running = [process for process in processes_in(self.directory) if process.running]
        for process in running:
            process.stop()
        return [process.name for process in running]
