import os
import sys
from dataclasses import replace

import click

from relay.cli.wiring.cluster_options import cluster_options
from relay.cli.wiring.options import bundle, json_option
from relay.cli.wiring.output import print_json, print_table, write_bytes
from relay.cli.wiring.record_options import count, offset, own_options, partition, separator
from relay.core.counts import counted
from relay.core.errors import FINDINGS_EXIT_CODE
from relay.core.memory import collect_garbage_rarely
from relay.core.redact import printable
from relay.core.shutdown import Shutdown
from relay.core.times import duration, time
from relay.kafka.cluster import Cluster
from relay.kafka.group_admin import group_name
from relay.kafka.topic_admin import connect
from relay.tools.consume import ConsumeOptions, consume
from relay.tools.record_lines import BASE64_NULL, LinePrinter
from relay.tools.verifiable import Audit, AuditReport

own = own_options("consume")

_SHOWN = 20


def _printer(
    keys: bool,
    key_separator: bytes | None,
    headers: bool,
    origin: bool,
    as_json: bool,
    base64: bool,
    null_marker: bytes | None,
) -> LinePrinter:
    if null_marker is None:
        null_marker = BASE64_NULL if base64 else b"null"
    return LinePrinter(
        as_json, base64, key_separator or (b"\t" if keys else None), headers, origin, null_marker
    )


@click.command("consume")
@click.argument("topic")
@cluster_options()
@bundle(
    "reading",
    ConsumeOptions,
    own("--partition", type=partition, metavar="N", help="Read only this partition."),
    own("--from-beginning", is_flag=True, help="Start at the first record, or at the group's offsets."),
    own("--offset", type=offset, metavar="N", help="Start at this offset."),
    own("--time", type=time, help="Start at this ISO 8601 time; UTC unless it has an offset."),
    own("--group", type=group_name, metavar="NAME", help="Join this consumer group, and commit its offsets."),
    own("--count", type=count, metavar="N", help="End after this many records."),
    own("--idle-timeout", type=duration, help="End when no record has come for this long."),
    own("--drain", is_flag=True, help="Read what exists now, by default from the beginning, then end."),
)
@bundle(
    "printer",
    _printer,
    own("--keys", is_flag=True, help="Print keys too, before a tab."),
    own("--key-separator", type=separator, metavar="TEXT", help="Print keys too, before this."),
    own("--headers", is_flag=True, help="Print headers too."),
    own("--origin", is_flag=True, help="Print timestamp, partition and offset too."),
    json_option,
    own("--base64", is_flag=True, help="Print keys and values in base64."),
    own(
        "--null-marker",
        type=os.fsencode,
        metavar="TEXT",
        help="What to print for null.  [default: null; ~ in base64]",
    ),
)
@own(
    "--verifiable",
    is_flag=True,
    help="Check what `relay produce --verifiable` wrote, and print only a report.",
)
def command(
    topic: str, cluster: Cluster, reading: ConsumeOptions, printer: LinePrinter, verifiable: bool
) -> None:
    """Print a topic's committed records. Unless told otherwise, it waits for new ones until Ctrl-C.

    \b
    relay consume orders --from-beginning --keys --headers
    relay consume orders --drain --json > orders.jsonl
    relay consume check --verifiable
    """
    collect_garbage_rarely()
    topics = connect(cluster)
    shutdown = Shutdown()
    shutdown.listen()
    if not verifiable:
        if not consume(
            topics, topic, reading, lambda messages: write_bytes(printer.render(messages)), shutdown
        ):
            raise click.Abort
        return
    whole = replace(
        reading,
        from_beginning=reading.offset is None and reading.time is None,
        drain=reading.drain or (reading.idle_timeout is None and reading.count is None),
    )
    audit = Audit()
    if not consume(topics, topic, whole, audit.note, shutdown):
        raise click.Abort
    report = audit.finish()
    if printer.as_json:
        print_json(report)
    elif report.series:
        _print_report(report)
    else:
        produce = cluster.command("produce", topic, verifiable=1000)
        click.echo(f"No numbered records were found. Write some with {produce}.")
    sys.exit(0 if report.intact else FINDINGS_EXIT_CODE)


def _print_report(report: AuditReport) -> None:
    print_table(
        ["series", "expected", "received", "missing", "repeated", "out-of-order"],
        [
            (one.series, one.expected, one.received, one.missing, one.repeated, one.out_of_order)
            for one in report.series
        ],
    )
    for one in report.series:
        gaps = [first if first == last else f"{first}-{last}" for first, last in one.gaps]
        for what, cases in (("missing", gaps), ("repeated", one.repeats), ("out of order", one.disorder)):
            if cases:
                more = ", ..." if len(cases) > _SHOWN else ""
                click.echo(f"{printable(one.series)} {what}: {', '.join(map(str, cases[:_SHOWN]))}{more}")
    if report.other_records:
        click.echo(f"Passed over {counted(report.other_records, 'record')} without a number.")
    if report.intact:
        click.echo("Every record arrived once, and in order.")
