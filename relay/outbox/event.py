"""An event as the caller gives it, and as a checked row of the outbox."""

import json
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import NamedTuple
from uuid import UUID, uuid4

from relay.outbox.names import MAX_LENGTHS, RESERVED_TOPIC_PREFIXES
from relay.outbox.payloads import serialise
from relay.outbox.refusals import InvalidEvent
from relay.outbox.trace_context import current_trace_headers

Name = str | Enum
Identifier = str | int | UUID | Enum

_RELAY_HEADERS = ("id", "type")
_find_illegal_in_topic = re.compile(r"[^A-Za-z0-9._-]").search
# Puts spaces where MySQL does when it prints JSON, so that our size equals the table's `size` column.
_encode_headers = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True, slots=True)
class Event:
    """The arguments of one `enqueue`, for `enqueue_many`."""

    aggregate_type: Name
    aggregate_id: Identifier
    event_type: Name
    payload: object
    _: KW_ONLY
    headers: Mapping[str, str] | None = None
    topic: Name | None = None
    event_id: str | UUID | None = None


class Row(NamedTuple):
    event_id: str
    aggregate_type: str
    aggregate_id: str
    event_type: str
    payload: bytes | None
    headers: str | None
    topic: str | None
    size: int  # what the table's `size` column will hold


def to_row(
    aggregate_type: Name,
    aggregate_id: Identifier,
    event_type: Name,
    payload: object,
    headers: Mapping[str, str] | None,
    topic: Name | None,
    event_id: str | UUID | None,
) -> Row:
    """Raise InvalidEvent for what the table would refuse, or would truncate without strict `sql_mode`."""
    aggregate_type = _topic_text("aggregate_type", aggregate_type)
    aggregate_id = aggregate_id_text(aggregate_id)
    event_type = text_of("event_type", event_type)
    event_id = str(uuid4()) if event_id is None else _event_id_text(event_id)
    if topic is not None:
        topic = _topic_text("topic", topic)
        if topic in (".", ".."):
            raise InvalidEvent(f"Kafka allows no topic named {topic!r}. Choose another name.")
        if topic.startswith(RESERVED_TOPIC_PREFIXES):
            raise InvalidEvent(
                f"topic {topic!r} is reserved for Kafka or the relay. Start it with other text."
            )
    headers_json = _headers_json(headers)
    value = serialise(payload)
    texts = f"{event_id}{aggregate_type}{aggregate_id}{event_type}{headers_json or ''}{topic or ''}"
    try:
        size = len(texts.encode()) + len(value or b"")
    except UnicodeEncodeError:
        raise InvalidEvent(
            "The aggregate_id, the event_type or a header holds a lone surrogate, "
            "which UTF-8 cannot encode. Decode that text with its real encoding."
        ) from None
    return Row(event_id, aggregate_type, aggregate_id, event_type, value, headers_json, topic, size)


def text_of(field: str, value: object) -> str:
    if type(value) is not str:
        if isinstance(value, Enum):
            return text_of(field, value.value)
        if not isinstance(value, str):
            raise InvalidEvent(f"{field} is of type {type(value).__name__}. Pass a string.")
        value = str.__str__(value)  # A plain str, because drivers choose how to escape by the exact type.
    if not value:
        raise InvalidEvent(f"{field} is empty. Give it a value.")
    if len(value) > MAX_LENGTHS[field]:
        raise InvalidEvent(f"{field} has {len(value):,} characters. Shorten it to {MAX_LENGTHS[field]}.")
    return value


def aggregate_id_text(value: object) -> str:
    if value is None:
        raise InvalidEvent(
            "aggregate_id is None. A new object has no id until it is written: "
            "call session.flush() or save() before enqueue."
        )
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, (int, UUID)) and not isinstance(value, bool):
        value = str(value)
    return text_of("aggregate_id", value)


def _event_id_text(value: object) -> str:
    text = text_of("event_id", str(value) if isinstance(value, UUID) else value)
    if not (text.isascii() and text.isprintable()):
        raise InvalidEvent(f"event_id {text!r} is not printable ASCII. Pass a UUID, or leave it out.")
    return text


def _topic_text(field: str, value: object) -> str:
    text = text_of(field, value)
    if illegal := _find_illegal_in_topic(text):
        raise InvalidEvent(
            f"{field} {text!r} holds {illegal[0]!r}, which Kafka does not allow in a topic's name. "
            "Use only ASCII letters, digits, '.', '_' and '-'."
        )
    return text


def _headers_json(given: Mapping[str, str] | None) -> str | None:
    headers = current_trace_headers()
    if given is not None:
        _check_headers(given)
        # If the caller gives a traceparent, the current span's tracestate does not belong with it.
        headers = dict(given) if "traceparent" in given else {**headers, **given}
    return _encode_headers(headers) if headers else None


def _check_headers(headers: object) -> None:
    if not isinstance(headers, Mapping):
        raise InvalidEvent(f"headers is of type {type(headers).__name__}. Pass a dict of strings.")
    for name, value in headers.items():
        if not isinstance(name, str) or not name or "\0" in name:
            raise InvalidEvent(
                f"{name!r} cannot name a header. Use a string that is not empty and has no NUL."
            )
        if name in _RELAY_HEADERS:
            raise InvalidEvent(
                f"The header {name!r} is the relay's own, and carries event_{name}. Give yours another name."
            )
        if not isinstance(value, str):
            raise InvalidEvent(f"The header {name!r} is of type {type(value).__name__}. Pass a string.")
