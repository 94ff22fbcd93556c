"""Debezium's outbox event router, which becomes --outbox-table."""

import re

from relay.poller.routing import Router
from relay.tools.connector.converters import JSON, take_converter
from relay.tools.connector.translation import Translation

# The relay finds each column by one of these names. The first is Debezium's default.
_COLUMNS = {
    "table.field.event.id": ("id", "event_id"),
    "table.field.event.key": ("aggregateid", "aggregate_id"),
    "table.field.event.payload": ("payload",),
    "route.by.field": ("aggregatetype", "aggregate_type"),
}
_TYPE_HEADERS = ("type:header", "type:header:type", "event_type:header:type")
_UNCHANGED_BYTES = ("StringConverter", "ByteArrayConverter", "BinaryDataConverter", "ByteBufferConverter")
_ANY_TYPE = "(?<routedByValue>.*)"


def translate_outbox_router(work: Translation, start: str) -> None:
    if "exclude-table" in work.cdc:
        work.refuse(start + "type", "Name the outbox tables in table.include.list, with no exclude list.")
    if work.cdc.keys() & {"mask-column", "truncate-column", "hash-column"}:
        work.refuse(start + "type", "The relay masks no column of an outbox table.")
    work.cdc["outbox-table"] = work.cdc["table"]
    work.note(
        start + "type",
        "The relay adds the headers type and relay.aggregate-type, and takes no snapshot of an outbox table.",
    )
    for name, columns in _COLUMNS.items():
        work.choice(start + name, columns[0], columns)
    if set(work.names(placement := start + "table.fields.additional.placement")) - set(_TYPE_HEADERS):
        work.refuse(
            placement, "The relay places no further columns, except the event's type as the header type."
        )
    if work.take(start + "route.topic.regex", _ANY_TYPE) != _ANY_TYPE:
        work.refuse(start + "route.topic.regex", "The relay routes by the whole aggregate type.")
    replacement = work.take(setting := start + "route.topic.replacement", "outbox.event.${routedByValue}")
    for template in work.checked(
        setting, re.sub(r"\$(1|\{routedByValue\})", "{aggregate_type}", replacement), Router
    ):
        work.cdc["outbox-topic-template"] = template
    if work.switch(start + "route.tombstone.on.empty.payload", default=False):
        work.note(
            start + "route.tombstone.on.empty.payload",
            "A NULL payload is a tombstone, and an empty one is not.",
        )
    for name in (
        "table.field.event.type",
        "table.op.invalid.behavior",
        "tracing.",
        "table.field.additional.",
    ):
        for rest in work.take_all(start + name):
            work.note(start + name + rest, "Not needed.")
    _require_plain_bytes(work, start)


def _require_plain_bytes(work: Translation, start: str) -> None:
    key, value = take_converter(work, "key"), take_converter(work, "value")
    expands = work.switch(start + "table.expand.json.payload", default=False)
    keeps_nulls = work.take(start + "table.json.payload.null.behavior").lower() == "optional_bytes"
    work.take(start + "table.json.payload.empty.array.behavior")
    if not key.java_class.endswith(_UNCHANGED_BYTES):
        work.refuse(key.setting, "The relay writes an event's key as it is stored, as StringConverter does.")
    if not expands and value.java_class.endswith(_UNCHANGED_BYTES):
        return
    if not expands or value.java_class != JSON or value.has_schemas:
        work.refuse(value.setting, "The relay writes a payload as it is stored, as StringConverter does.")
    elif keeps_nulls:
        work.note(
            start + "table.expand.json.payload", "The relay writes the same JSON, spaced as it is stored."
        )
    else:
        work.refuse(
            start + "table.expand.json.payload", "Debezium drops a payload's nulls, and the relay keeps them."
        )
