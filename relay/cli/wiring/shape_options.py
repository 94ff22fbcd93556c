"""The options of `relay cdc` for the shape of its records and the names of its topics."""

from typing import Any, get_args

import click

from relay.cdc.shapes import DEFAULT_TRANSACTION_TOPIC, KeyColumns, ShapeSettings
from relay.cdc.topic_routing import DEFAULT_KEY_FIELD, DEFAULT_TEMPLATE, Rewrite, TopicRouting
from relay.cli.wiring.options import Command, add_options, option
from relay.core.errors import BadInput
from relay.formats.flat import AddedField, FlatDeletes, Flattening


def shapes_from(options: dict[str, Any]) -> ShapeSettings:
    flattening = Flattening(options["flat_deletes"], options["add_field"], options["add_header"])
    if not options["flatten"] and flattening != Flattening():
        raise BadInput("--flat-deletes, --add-field and --add-header are for flat records. Add --flatten.")
    if not options["transaction_metadata"] and options["transaction_topic"] != DEFAULT_TRANSACTION_TOPIC:
        raise BadInput("--transaction-topic needs --transaction-metadata.")
    return ShapeSettings(
        flattening if options["flatten"] else None,
        not options["no_tombstones"],
        options["key_columns"],
        options["transaction_topic"] if options["transaction_metadata"] else None,
    )


def routing_from(options: dict[str, Any]) -> TopicRouting:
    return TopicRouting(
        options["table_topic_template"],
        options["topic_naming"],
        options["merge"],
        None if options["merge_key_field"] == "none" else options["merge_key_field"],
        options["merge_key_value"],
        options["route"],
    )


_OPTIONS = (
    option("--flatten", is_flag=True, help="A record's value is the row itself, with no envelope."),
    option(
        "--flat-deletes",
        type=click.Choice(get_args(FlatDeletes)),
        default="tombstone",
        metavar="MODE",
        help=f"What a delete is among flat records: {', '.join(get_args(FlatDeletes))}.",
    ),
    option(
        "--add-field",
        type=AddedField.parse,
        multiple=True,
        metavar="FIELD[:NAME]",
        help="Add a field of the envelope to each flat record, as in op or source.ts_ms.",
    ),
    option(
        "--add-header",
        type=AddedField.parse,
        multiple=True,
        metavar="FIELD[:NAME]",
        help="The same, as a header.",
    ),
    option("--no-tombstones", is_flag=True, help="Publish no tombstone after a delete's own record."),
    option(
        "--key-columns",
        type=KeyColumns.parse,
        multiple=True,
        metavar="TABLE:COLUMNS",
        help="Make the records' key of these columns, as in orders:region,code.",
    ),
    option(
        "--transaction-metadata",
        is_flag=True,
        help="Number the changes of each transaction, and publish its begin and end.",
    ),
    option(
        "--transaction-topic",
        default=DEFAULT_TRANSACTION_TOPIC,
        metavar="NAME",
        help="Begins and ends go to PREFIX.NAME.",
    ),
    option(
        "--table-topic-template",
        default=DEFAULT_TEMPLATE,
        help="A table's topic, before --merge and --route.",
    ),
    option(
        "--topic-naming",
        type=click.Choice(["escaped", "debezium"]),
        default="escaped",
        help="How a topic spells the odd characters of a name. debezium writes _ for them.",
    ),
    option(
        "--merge",
        type=Rewrite.parse,
        multiple=True,
        metavar="REGEX=>TOPIC",
        help="Send the topics that match to one, and add a field to each key that tells the tables apart.",
    ),
    option(
        "--merge-key-field",
        default=DEFAULT_KEY_FIELD,
        metavar="NAME",
        help="That field's name, or none to leave the keys as they are.",
    ),
    option(
        "--merge-key-value",
        type=Rewrite.parse,
        metavar="REGEX=>VALUE",
        help="Makes that field's value from the table's own topic.  [default: that topic]",
    ),
    option(
        "--route",
        type=Rewrite.parse,
        multiple=True,
        metavar="REGEX=>TOPIC",
        help="Rename the topics that match. $1 is the first group. Several apply in turn.",
    ),
)


def shape_options(command: Command) -> Command:
    """The command gives their values to `shapes_from` and `routing_from`."""
    return add_options(command, _OPTIONS)
