import os
import sys
from typing import Any

import click
import orjson

from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.options import bundle
from relay.cli.wiring.output import write_bytes
from relay.cli.wiring.record_options import own_options, pair, partition, rate, separator
from relay.core.counts import counted
from relay.core.errors import BadInput, Stop
from relay.core.shutdown import Shutdown
from relay.kafka.cluster import Cluster
from relay.kafka.topic_admin import connect
from relay.tools.pace import Pace
from relay.tools.produce import prepare_topic, produce
from relay.tools.record_lines import LineParser
from relay.tools.verifiable import MOST_RECORDS, produce_numbered

own = own_options("produce")


def _parser(
    key_separator: bytes | None,
    header: tuple[tuple[str, str], ...],
    as_json: bool,
    base64: bool,
    null_marker: bytes | None,
    keep_blank: bool,
) -> LineParser:
    headers = [(name, os.fsencode(value)) for name, value in header]
    return LineParser(as_json, base64, key_separator, null_marker, keep_blank, list(headers))


@click.command("produce")
@click.argument("topic")
@cluster_options()
@own("--partition", "number", type=partition, metavar="N", help="[default: by key, as Java clients do]")
@bundle(
    "parser",
    _parser,
    own(
        "--key-separator",
        type=separator,
        metavar="TEXT",
        help=r"What comes before it is the key. \t is a tab.",
    ),
    own(
        "--header",
        type=pair,
        multiple=True,
        metavar="NAME=VALUE",
        help="For every record. Repeat it for more.",
    ),
    own("--json", "as_json", is_flag=True, help="Each line is a record as `relay consume --json` prints it."),
    own("--base64", is_flag=True, help="Keys and values are in base64."),
    own("--null-marker", type=os.fsencode, metavar="TEXT", help="A key or value that stands for null."),
    own("--keep-blank", is_flag=True, help="Send a blank line as an empty value."),
)
@own(
    "--verifiable",
    type=click.IntRange(1, MOST_RECORDS),
    metavar="N",
    help="Send N numbered records instead, and print each acknowledgement as JSON.",
)
@own("--rate", "interval", type=rate, metavar="N", help="With --verifiable: records a second.")
def command(
    topic: str,
    cluster: Cluster,
    number: int | None,
    parser: LineParser,
    verifiable: int | None,
    interval: float | None,
) -> None:
    """Write lines from standard input to a topic, which is created if it is missing.

    It succeeds only when the broker has acknowledged every record.

    \b
    echo 'order-7:paid' | relay produce orders --key-separator : --header source=shop
    relay produce check --verifiable 100000
    """
    if verifiable is None and interval is not None:
        raise BadInput("--rate paces only --verifiable. Add that, or leave out --rate.")
    if verifiable is not None and (parser.key_separator or parser.headers or parser.base64):
        raise BadInput(
            "--verifiable makes its own records. Leave out --key-separator, --header and --base64."
        )
    if verifiable is None and sys.stdin is None:
        raise BadInput("Standard input is closed. Send the records there, one on each line.")
    topics = connect(cluster)
    if prepare_topic(topics, topic, number):
        click.echo(f"Created the topic {topic}.", err=True)
    shutdown = Shutdown()
    shutdown.listen()
    if verifiable is not None:
        totals = produce_numbered(
            cluster, topic, number, verifiable, Pace(interval or 0), _print_events, shutdown
        )
        if totals["failed"]:
            failed = counted(totals["failed"], "record")
            raise Stop(f"{cluster} did not acknowledge {failed}. The lines above say why.")
    else:
        produced = produce(topics, topic, number, parser, sys.stdin.fileno(), shutdown)
        blank = f" Passed over {counted(produced.blank_lines, 'blank line')}." if produced.blank_lines else ""
        click.echo(f"Wrote {counted(produced.records, 'record')} to {topic}.{blank}", err=True)
    if shutdown.requested:
        raise click.Abort


def _print_events(events: list[dict[str, Any]]) -> None:
    write_bytes(b"".join(orjson.dumps(event) + b"\n" for event in events))
