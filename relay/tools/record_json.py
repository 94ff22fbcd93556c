"""A Kafka record as JSON, and back, with nothing lost."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson
from confluent_kafka import Message

from relay.kafka.headers import HeaderList, headers_of

# Text where the bytes are UTF-8, else {"base64": ...}.
Encoded = str | dict[str, str] | None

_FIELDS = {"topic", "partition", "offset", "timestamp", "key", "value", "headers"}
# As seconds these are the years 2001 to 2286, and as milliseconds the first months of 1970.
_SECONDS = range(10**9, 10**10)


@dataclass(slots=True)
class Record:
    key: bytes | None
    value: bytes | None
    headers: HeaderList
    # 0 stands for now.
    timestamp: int = 0


def as_json(messages: Sequence[Message]) -> list[dict[str, Any]]:
    return [
        {
            "topic": message.topic(),
            "partition": message.partition(),
            "offset": message.offset(),
            "timestamp": message.timestamp()[1],
            "key": _encode(message.key()),
            "value": _encode(message.value()),
            "headers": [(name, _encode(value)) for name, value in headers or ()],
        }
        for message, headers in zip(messages, headers_of(messages), strict=True)
    ]


def from_json(line: bytes) -> Record:
    """Raises ValueError with what is wrong, worded to follow "Line 5"."""
    try:
        fields = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"is not JSON ({error.msg}). Write one object on each line.") from None
    if not isinstance(fields, dict) or "value" not in fields or not fields.keys() <= _FIELDS:
        raise ValueError(
            'is not a record. Give it "value", and at most "key", "headers" and "timestamp" too; '
            "or leave out --json to send each line as it is."
        )
    timestamp = fields.get("timestamp") or 0
    if type(timestamp) is not int or not -1 <= timestamp < 2**63:
        raise ValueError('has a "timestamp" that cannot be read. Give milliseconds since 1970.')
    if timestamp in _SECONDS:
        raise ValueError('has a "timestamp" in seconds. Give milliseconds, or Kafka would expire the record.')
    headers = _read_headers(fields.get("headers") or [])
    return Record(_read(fields.get("key"), "key"), _read(fields["value"], "value"), headers, timestamp)


def _encode(data: bytes | None) -> Encoded:
    if data is None:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(data).decode()}


def _read(encoded: object, what: str) -> bytes | None:
    match encoded:
        case None:
            return None
        case str():
            return encoded.encode()
        case {"base64": str(text), **others} if not others:
            return from_base64(text.encode())
    raise ValueError(f'has a {what} that cannot be read. Give a string, null or {{"base64": "..."}}.')


def from_base64(text: bytes) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise ValueError("has text that is not base64. Use the standard alphabet, with padding.") from None


def _read_headers(encoded: object) -> HeaderList:
    pairs = [list(pair) for pair in encoded.items()] if isinstance(encoded, dict) else encoded
    if not isinstance(pairs, list) or not all(
        isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str) for pair in pairs
    ):
        raise ValueError('has "headers" that cannot be read. Write them as [["name", "value"]].')
    return [(name, _read(value, "header")) for name, value in pairs]
