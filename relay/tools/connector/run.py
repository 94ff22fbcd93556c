"""Goes through a connector's settings, and leaves none unaccounted for. The defaults are Debezium 3's."""

from collections.abc import Mapping
from typing import get_args

from relay.cdc.settings import KIND
from relay.cdc.topic_routing import TopicRouting
from relay.core.errors import BadInput
from relay.core.kafka_names import is_legal_topic, relay_name
from relay.formats import modes
from relay.formats.modes import DEFAULT_MODES
from relay.tools.connector import connections, tables
from relay.tools.connector.converters import translate_converters
from relay.tools.connector.leftovers import account_for_leftovers
from relay.tools.connector.transforms import translate_transforms
from relay.tools.connector.translation import Translation

# By setting: the option, its default and its values, which are Debezium's.
_MODES = {
    "decimal.handling.mode": ("decimal-mode", DEFAULT_MODES.decimal, modes.DecimalMode),
    "time.precision.mode": ("time-mode", DEFAULT_MODES.time, modes.TimeMode),
    "binary.handling.mode": ("binary-mode", DEFAULT_MODES.binary, modes.BinaryMode),
    "bigint.unsigned.handling.mode": (
        "unsigned-bigint-mode",
        DEFAULT_MODES.unsigned_bigint,
        modes.UnsignedBigintMode,
    ),
}
_WITHOUT_SNAPSHOT = ("no_data", "schema_only", "never", "recovery", "schema_only_recovery")
_SNAPSHOT_FILTERS = ("snapshot.select.statement.overrides", "snapshot.include.collection.list")
_TINYINT_CONVERTER = ".converters.TinyIntOneToBooleanConverter"


def translate(connector: Mapping[str, str], worker: Mapping[str, str]) -> Translation:
    work = Translation(dict(connector), worker, _is_version_1(connector))
    work.take("connector.class")
    tables.rename_old_lists(work)
    connections.translate_mysql(work, tables.home_database(work))
    connections.translate_kafka(work)
    _topics(work)
    tables.translate_tables(work)
    tables.translate_columns(work)
    _snapshot(work)
    _operations(work)
    translate_transforms(work)
    # None of the rest shapes an outbox event.
    if "outbox-table" in work.cdc:
        for setting in work.remaining.keys() & {*_MODES, "message.key.columns"}:
            work.note(setting, "An outbox event's key and payload are written as they are stored.")
            work.take(setting)
    else:
        tables.translate_keys(work)
        _values(work)
        translate_converters(work)
        _headers(work)
    account_for_leftovers(work)
    return work


def _is_version_1(connector: Mapping[str, str]) -> bool:
    def has(start: str) -> bool:
        return any(name.startswith(start) for name in connector)

    has_old_history = has("database.history") and not has("schema.history.internal")
    return "database.server.name" in connector and ("topic.prefix" not in connector or has_old_history)


def _topics(work: Translation) -> None:
    setting = "database.server.name" if work.is_version_1 else "topic.prefix"
    if not is_legal_topic(prefix := work.take(setting)):
        raise BadInput(f"The connector's {setting} is missing, or cannot start a topic's name. Write it in.")
    if work.is_version_1:
        work.note(setting, "This is Debezium 1. The relay's records have the further fields of Debezium 3.")
    if (
        work.remaining.pop(other := "topic.prefix" if work.is_version_1 else "database.server.name", prefix)
        != prefix
    ):
        work.note(other, f"The topics start with {setting}, which this release of Debezium reads instead.")
    # Two connectors must never get one name, or they would share a position.
    if not is_legal_topic(name := work.remaining.pop("name", "")):
        name = relay_name(None, KIND, name or prefix)
    work.cdc |= {"name": name, "topic-prefix": prefix, "topic-naming": "debezium"}
    if (delimiter := work.take("topic.delimiter", ".")) != ".":
        given = delimiter.join(["{prefix}", "{database}", "{table}"])
        for template in work.checked("topic.delimiter", given, TopicRouting):
            work.cdc["table-topic-template"] = template
    if work.remaining.pop("include.schema.changes", "true").lower() != "false":
        work.note("include.schema.changes", "The relay does not write Debezium's schema change topic.")
    topic = work.take("topic.transaction", "transaction")
    if work.switch("provide.transaction.metadata", default=False):
        work.cdc["transaction-metadata"] = True
        if delimiter != ".":
            work.refuse("topic.delimiter", "The relay puts a dot into the transaction topic's name.")
        work.cdc |= {"transaction-topic": topic} if topic != "transaction" else {}


def _snapshot(work: Translation) -> None:
    mode = work.choice("snapshot.mode", "initial", ("when_needed", *_WITHOUT_SNAPSHOT))
    work.cdc["snapshot"] = "never" if mode in _WITHOUT_SNAPSHOT else "initial"
    if mode == "when_needed":
        work.note(
            "snapshot.mode",
            "Where the binlog is gone, the relay stops and prints the command that snapshots.",
        )
    for start in _SNAPSHOT_FILTERS:
        for rest in (name for name, value in work.take_all(start).items() if value):
            work.refuse(
                start + rest, "A snapshot has all rows of all captured tables. filter narrows the stream too."
            )


def _operations(work: Translation) -> None:
    skipped = {each.lower() for each in work.names("skipped.operations")} or {"t"}
    if skipped - {"t", "none"}:
        work.refuse("skipped.operations", "The relay publishes every insert, update and delete.")
    if "t" not in skipped and not work.is_version_1:
        work.cdc["truncate-records"] = True
    if not work.switch("tombstones.on.delete", default=True):
        work.cdc["no-tombstones"] = True
    work.cdc["cascades"] = "ignore"
    work.note(
        "cascades", "Debezium misses the rows that a foreign key changes. To get them, remove this key."
    )


def _values(work: Translation) -> None:
    for setting, (option, default, values) in _MODES.items():
        if (mode := work.choice(setting, default, get_args(values))) != default:
            work.cdc[option] = mode
    work.cdc["boolean-mode"] = "ddl"
    for alias in work.names("converters"):
        options = work.take_all(f"{alias}.")
        java_class = options.pop("type", "")
        is_plain = options in ({}, {"length.checker": "true"})
        if java_class.startswith("io.debezium.") and java_class.endswith(_TINYINT_CONVERTER) and is_plain:
            work.cdc["boolean-mode"] = "tinyint1"
        else:
            work.refuse(f"{alias}.type", "The relay has only TinyIntOneToBooleanConverter, for all columns.")
    if work.cdc["boolean-mode"] == "ddl":
        work.note(
            "boolean-mode",
            "If Debezium writes true and false for BOOLEAN columns that exist now, set tinyint1.",
        )


def _headers(work: Translation) -> None:
    java_class = work.take("header.converter") or work.worker.get("header.converter", "")
    work.take_all("header.converter.")
    if java_class and not java_class.endswith("SimpleHeaderConverter"):
        remark = work.refuse if "add-header" in work.cdc else work.note
        remark("header.converter", "The relay writes headers only as SimpleHeaderConverter does.")
