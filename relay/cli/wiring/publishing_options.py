"""The options of every command that runs the publishing loop."""

import click

from relay.cli.wiring.options import bundle, option
from relay.kafka.admin import BROKER_DEFAULT, TopicShape
from relay.publish.loop import Publishing


def _build(delivery: str, partitions: int | None, replication_factor: int | None) -> Publishing:
    shape = TopicShape(partitions or BROKER_DEFAULT, replication_factor or BROKER_DEFAULT)
    return Publishing(delivery == "exactly-once", shape)


name_option = option(
    "--name", help="Relays of one name share a position, and one of them leads.  [default: COMMAND-DATABASE]"
)

# Passes the command `publishing`.
publishing_options = bundle(
    "publishing",
    _build,
    option(
        "--delivery",
        type=click.Choice(["exactly-once", "at-least-once"]),
        default="exactly-once",
        help="at-least-once is for brokers without transactions.",
    ),
    option(
        "--partitions",
        type=click.IntRange(1, 100_000),
        metavar="N",
        help="For topics that the relay creates.  [default: the broker's]",
    ),
    option(
        "--replication-factor",
        type=click.IntRange(1, 100),
        metavar="N",
        help="For topics that the relay creates.  [default: the broker's]",
    ),
)
