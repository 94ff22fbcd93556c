"""A background process that a later command can find again, and stop, through its directory."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from scripts.servers.errors import PortTaken, ServerError

HOST = "127.0.0.1"
ROOT = Path(__file__).resolve().parents[2]
RELAY = Path(sys.executable).with_name("relay")
# Below the ephemeral range, or an outgoing connection could take a port while its server restarts.
PORTS = range(20000, 32000)
START_TIMEOUT = 180
STOP_TIMEOUT = 60
# Opens loopback URLs without the user's HTTP proxy.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def free_port(preferred: int | None = None) -> int:
    port = preferred
    while port is None or not is_free(port):
        port = random.SystemRandom().choice(PORTS)
    return port


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Ours, less the developer's own settings, which could steer a command at a real server."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("RELAY_", "OTEL_"))}
    # An installed package has its bytecode. Without it, each start would compile 200 modules first.
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)
    return {**inherited, **(extra or {})}


def _birth(process: psutil.Process) -> float:
    # Since boot, so that setting the clock does not disown the process.
    return float(process.create_time() - psutil.boot_time())


def is_alive(process: psutil.Process) -> bool:
    try:
        # The first thread turns zombie while the others still hold the ports.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False


class Process:
    def __init__(self, directory: Path, name: str) -> None:
        self.name = name
        self.log = directory / f"{name}.log"
        self._record = directory / f"{name}.process"
        self._log_start = 0
        self.is_new = False

    def spawn(
        self, command: Sequence[str | Path], *, env: Mapping[str, str] | None = None, detach: bool = False
    ) -> None:
        """With `detach` it outlives this terminal; without, it gets the signals that our group gets."""
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=ROOT,
                env=environment(env),
                start_new_session=detach,
            )
        self._record.write_text(json.dumps({"pid": child.pid, "birth": _birth(psutil.Process(child.pid))}))
        self.is_new = True
        threading.Thread(target=child.wait, daemon=True).start()

    def find(self) -> psutil.Process | None:
        """The process that we started, never a stranger that was given its pid."""
        try:
            record = json.loads(self._record.read_text())
            process = psutil.Process(record["pid"])
            ours = abs(_birth(process) - record["birth"]) < 0.005
        except (FileNotFoundError, ValueError, psutil.NoSuchProcess):
            return None
        return process if ours and is_alive(process) else None

    @property
    def running(self) -> bool:
        return self.find() is not None

    @property
    def pid(self) -> int:
        if (process := self.find()) is None:
            raise ServerError(f"{self.name} is not running. Its log is {self.log}.")
        return int(process.pid)

    def output(self) -> str:
        """What it has logged since this object spawned it, or skipped its output."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def skip_output(self) -> None:
        self._log_start = self.log.stat().st_size

    def require_running(self) -> None:
        if not self.running:
            raise self._failure("exited")

    def wait_until(
        self, ready: Callable[[], object], timeout: float = START_TIMEOUT, interval: float = 0.05
    ) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            self.require_running()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {timeout:.0f} s")
            time.sleep(interval)

    def stop(self) -> None:
        if not self._end(signal.SIGTERM):
            self.kill()

    def kill(self) -> None:
        if not self._end(signal.SIGKILL):
            raise ServerError(f"{self.name} (pid {self.pid}) survived SIGKILL.")

    def _failure(self, problem: str) -> ServerError:
        output = self.output()
        kind = PortTaken if "already in use" in output.lower() else ServerError
        tail = "\n".join(output.splitlines()[-20:])
        return kind(f"{self.name} {problem}. The end of {self.log}:\n{tail}")

    def _end(self, number: signal.Signals) -> bool:
        if process := self.find():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
                process.resume()
            deadline = time.monotonic() + STOP_TIMEOUT
            while is_alive(process):
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.02)
        self._record.unlink(missing_ok=True)
        return True


def processes_in(directory: Path) -> list[Process]:
    """Every process recorded under `directory`, newest first: clients stop before their servers."""
    records = sorted(directory.rglob("*.process"), key=lambda record: record.stat().st_mtime, reverse=True)
    return [Process(record.parent, record.stem) for record in records]
