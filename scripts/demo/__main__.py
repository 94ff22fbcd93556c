import shlex
import textwrap
from pathlib import Path

import click

from scripts.demo import read_model, stockroom
from scripts.demo.stage import DATABASE, MIRROR, Stage, short_path
from scripts.servers.cache import locked
from scripts.servers.errors import ServerError
from scripts.servers.jaeger import Jaeger
from scripts.servers.process import RELAY, Process
from scripts.servers.stack import DEFAULT_DIRECTORY

ORDERS_TOPIC = "outbox.event.order"
PRODUCTS_TOPIC = f"cdc.{DATABASE}.products"
VISITS_TOPIC = "visits"
EVENTS_SHOWN = 8


def _has_said(program: Process, text: str) -> bool:
    """A program from an earlier run counts as ready."""
    return not program.is_new or text in program.output()


def _start_jaeger(stage: Stage) -> Jaeger | None:
    try:
        return Jaeger(stage.stack.directory / "jaeger", port=stage.stack.usual_port(16686)).start(detach=True)
    except ServerError as error:  # conda-forge has it for few platforms.
        click.echo(f"Going on without traces. {error}", err=True)
        return None


def outbox(stage: Stage) -> None:
    click.echo("Starting the relay, the sink, a consumer, Jaeger and the shop ...")
    jaeger = _start_jaeger(stage)
    tracing = jaeger.env if jaeger else {}
    stage.run("migrate")
    stage.create_topic(ORDERS_TOPIC)
    stage.create_database("reports", read_model.TABLE)
    relay = stage.start_relay("outbox-relay", "outbox", env=tracing)
    stage.start_relay(
        "outbox-sink",
        *("sink", "--topic", ORDERS_TOPIC, "--handler", "scripts.demo.read_model:add_up_sales"),
        env={**tracing, "RELAY_SINK_DB": stage.mysql.url("reports")},
    )
    consumer = stage.start_script("orders", "watcher", ORDERS_TOPIC)
    # The first events' delay should not be the time that these take to start.
    stage.wait_until(lambda: _has_said(relay, "leading") and _has_said(consumer, "Waiting"))
    consumer.skip_output()
    stage.start_script("shop", "shop", env=tracing)

    stage.show("Orders, as a Kafka consumer gets them", consumer, lambda lines: len(lines) >= EVENTS_SHOWN)

    sales = "SELECT product, orders, revenue FROM reports.sales"
    stage.wait_until(lambda: stage.mysql.query(sales))
    click.secho("\nThe read model, reports.sales, kept by the sink", bold=True)
    for product, orders, revenue in stage.mysql.query(sales):
        click.echo(f"  {product:<7} {orders:>4} paid {revenue:>10}")
    stage.close(consumer, *([("Traces", f"{jaeger.url}/search?service=shop")] if jaeger else []))


def cdc(stage: Stage) -> None:
    click.echo("Starting change capture, the sink and a consumer ...")
    stage.create_database(DATABASE, stockroom.TABLE, stockroom.FIRST_ROWS)
    first_run = PRODUCTS_TOPIC not in stage.run("topics", "list", "--json")
    stage.start_relay("cdc-relay", "cdc")
    stage.start_relay("cdc-sink", "sink", "--topic", f"cdc.{DATABASE}.*")
    consumer = stage.start_script("changes", "watcher", PRODUCTS_TOPIC)
    if first_run:
        stage.wait_until(lambda: "snapshot" in consumer.output())
    stage.start_script("stockroom", "stockroom")

    def has_every_kind(lines: list[str]) -> bool:
        return {"insert", "update", "delete", "tombstone"} <= {line.partition(" ")[0] for line in lines}

    stage.show(f"{DATABASE}.products, as a Kafka consumer gets it", consumer, has_every_kind)

    stage.wait_until(lambda: stage.mysql.query(f"SHOW TABLES FROM {MIRROR} LIKE 'products'"))
    click.secho("\nThe sink's mirror, compared with its source while both change", bold=True)
    verify = ("verify", "--source", stage.mysql.url(DATABASE), "--target", stage.mysql.url(MIRROR))
    click.echo(textwrap.indent(stage.run(*verify, "--table", "products"), "  "), nl=False)
    stage.close(consumer, ("Compare again", f"{short_path(RELAY)} {shlex.join(verify)}"))


def pubsub(stage: Stage) -> None:
    click.echo("Starting a producer and a batch consumer ...")
    stage.create_topic(VISITS_TOPIC)
    consumer = stage.start_script("batches", "batch_consumer", VISITS_TOPIC)
    stage.start_script("publisher", "publisher", VISITS_TOPIC)

    def has_both_reasons(lines: list[str]) -> bool:
        return all(any(reason in line for line in lines) for reason in ("by size", "by time"))

    stage.show(f"Batches from the topic {VISITS_TOPIC}", consumer, has_both_reasons)
    stage.close(consumer)


DEMOS = {demo.__name__: demo for demo in (outbox, cdc, pubsub)}


@click.command()
@click.argument("demo", type=click.Choice(list(DEMOS)))
@click.option("--dir", "directory", type=Path, default=DEFAULT_DIRECTORY, help="Where data and logs go.")
def main(demo: str, directory: Path) -> None:
    """Start a demo and leave it running."""
    with locked(directory / "demo.lock"):
        stage = Stage(directory)
        stage.open()
        DEMOS[demo](stage)


main(prog_name="python -m scripts.demo")
