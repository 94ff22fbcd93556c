from pathlib import Path

import click

from scripts.servers import jaeger, prometheus
from scripts.servers.cache import COMPOSE, conda
from scripts.servers.errors import ServerError
from scripts.servers.kafka import class_path
from scripts.servers.mysql import program
from scripts.servers.stack import DEFAULT_DIRECTORY, Stack

directory_option = click.option(
    "--dir", "directory", type=Path, default=DEFAULT_DIRECTORY, help="Where data and logs go. [default: .run]"
)


@click.group()
def main() -> None:
    """Run MySQL and Apache Kafka on loopback."""


@main.command()
def fetch() -> None:
    """Download the servers now, so that no test's time limit has to cover that."""
    class_path()
    program("mysqld")
    for package in (jaeger.PACKAGE, prometheus.PACKAGE, COMPOSE):
        try:
            conda(package)
        except ServerError as error:  # Some platforms lack these. Only their own tests should fail.
            click.echo(error, err=True)


@main.command()
@directory_option
def up(directory: Path) -> None:
    """Start the servers, unless they are running."""
    stack = Stack(directory)
    stack.up()
    click.echo(f"MySQL  {stack.mysql.url()}\nKafka  {stack.kafka.bootstrap}\nLogs   {stack.directory}")


@main.command()
@directory_option
def down(directory: Path) -> None:
    """Stop everything that was started in the directory. The data stays."""
    stopped = Stack(directory).down()
    click.echo(f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")


main(prog_name="python -m scripts.servers")
