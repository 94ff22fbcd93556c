"""Starts a demo's programs in the background, and shows what they print."""

import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import click

from scripts.servers.errors import ServerError
from scripts.servers.process import HOST, RELAY, Process, environment
from scripts.servers.server import Server
from scripts.servers.stack import Stack

DATABASE = "shop"
MIRROR = "mirror"


class Page(Server):
    """`relay ui`."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack.directory / "ui", ["ui"], {"http": stack.usual_port(8080)})
        self._stack = stack

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.ports['http']}"

    def _launch(self, detach: bool) -> None:
        [process] = self.processes
        address = self.url.removeprefix("http://")
        process.spawn(
            [RELAY, "ui", "--brokers", self._stack.kafka.bootstrap, "--listen", address], detach=detach
        )
        process.wait_until(lambda: "Serving" in process.output())


class Stage:
    """Every step leaves alone what is there already, so a demo can be run twice."""

    def __init__(self, directory: Path) -> None:
        self.stack = Stack(directory)
        self.mysql = self.stack.mysql
        self.page = Page(self.stack)
        self.env: dict[str, str] = {}
        self._programs: list[Process] = []

    def open(self) -> None:
        if not (self.mysql.running and self.stack.kafka.running):
            click.echo("Starting MySQL and Kafka ...")
            self.stack.down()  # A server may come back on another port than its old clients know.
            self.stack.up()
        self.create_database(DATABASE)
        self.create_database(MIRROR)
        self.env = {
            "RELAY_DB": self.mysql.url(DATABASE),
            "RELAY_SINK_DB": self.mysql.url(MIRROR),
            "RELAY_BROKERS": self.stack.kafka.bootstrap,
        }
        exports = [f"export {key}={shlex.quote(value)}" for key, value in self.env.items()]
        exports.append(f'export PATH={shlex.quote(str(RELAY.parent))}:"$PATH"')
        (self.stack.directory / "env").write_text("\n".join(exports) + "\n")

    def create_database(self, name: str, *statements: str) -> None:
        self.mysql.query(f"CREATE DATABASE IF NOT EXISTS {name}")
        with self.mysql.connect(name) as connection:
            for statement in statements:
                connection.query(statement)

    def create_topic(self, topic: str) -> None:
        self.run("topics", "create", topic, "--partitions", "3", "--if-not-exists")

    def run(self, *arguments: str) -> str:
        result = subprocess.run(
            [RELAY, *arguments], env=environment(self.env), capture_output=True, text=True
        )
        if result.returncode:
            raise ServerError(f"relay {arguments[0]} failed:\n{result.stdout}{result.stderr}")
        return result.stdout

    def start_relay(self, name: str, *arguments: str, env: Mapping[str, str] | None = None) -> Process:
        return self._start(name, [RELAY, *arguments], env)

    def start_script(
        self, name: str, module: str, *arguments: str, env: Mapping[str, str] | None = None
    ) -> Process:
        return self._start(name, [sys.executable, "-m", f"scripts.demo.{module}", *arguments], env)

    def wait_until(self, ready: Callable[[], object]) -> None:
        """Fails at once, with its log, if any of the demo's programs exits."""

        def ready_and_alive() -> object:
            for program in self._programs:
                program.require_running()
            return ready()

        self._programs[-1].wait_until(ready_and_alive, interval=0.1)

    def show(self, title: str, program: Process, enough: Callable[[list[str]], object]) -> None:
        """Print the program's new lines as they come, until they are enough."""
        click.secho(f"\n{title}", bold=True)
        shown: list[str] = []

        def caught_up() -> object:
            *lines, _unfinished = program.output().split("\n")
            for line in lines[len(shown) :]:
                click.echo(f"  {line}")
                shown.append(line)
                if enough(shown):
                    return True
            return False

        self.wait_until(caught_up)

    def close(self, watched: Process, *hints: tuple[str, str]) -> None:
        click.secho("\nIt keeps running.", bold=True)
        for what, how in (
            ("Keep watching", f"tail -f {short_path(watched.log)}"),
            ("Live page", self.page.start(detach=True).url),
            *hints,
            ("Use the commands", f". {short_path(self.stack.directory / 'env')}; relay status"),
            ("MySQL", self.env["RELAY_DB"]),
            ("Kafka", self.env["RELAY_BROKERS"]),
            ("Stop", "make down"),
        ):
            click.echo(f"  {what:<17} {how}")

    def _start(self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None) -> Process:
        program = Process(self.stack.directory, name)
        if program.running:
            program.skip_output()
        else:
            program.spawn(command, env={**self.env, **(env or {})}, detach=True)
        self._programs.append(program)
        return program


def short_path(path: Path) -> str:
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
