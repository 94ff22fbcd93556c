"""Records as lines, for `relay consume` and `relay produce`."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

import orjson
from confluent_kafka import Message

from relay.core.errors import BadInput
from relay.kafka.headers import HeaderList, headers_of
from relay.kafka.offsets import EPOCH
from relay.tools.record_json import Record, as_json, from_base64, from_json

# The word null is itself base64, for three bytes.
BASE64_NULL = b"~"


@dataclass(frozen=True)
class LinePrinter:
    as_json: bool = False
    base64: bool = False
    # Keys are printed where there is one.
    key_separator: bytes | None = None
    headers: bool = False
    origin: bool = False
    null_marker: bytes = b"null"

    def render(self, messages: list[Message]) -> bytes:
        if self.as_json:
            return b"\n".join(map(orjson.dumps, as_json(messages))) + b"\n"
        lines = self._encode(list(map(Message.value, messages)))
        if self.key_separator is not None:
            keys = self._encode(list(map(Message.key, messages)))
            lines = list(map(self.key_separator.join, zip(keys, lines, strict=True)))
        columns = [lines]
        if self.headers:
            columns.insert(0, [self._headers(each or []) for each in headers_of(messages)])
        if self.origin:
            columns.insert(0, list(map(_origin, messages)))
        if len(columns) > 1:
            lines = list(map(b"\t".join, zip(*columns, strict=True)))
        return b"\n".join(lines) + b"\n"

    def _encode(self, items: Sequence[bytes | None]) -> list[bytes]:
        if self.base64:
            return [self.null_marker if item is None else base64.b64encode(item) for item in items]
        return [self.null_marker if item is None else item for item in items]

    def _headers(self, headers: HeaderList) -> bytes:
        values = self._encode([value for _, value in headers])
        pairs = (name.encode() + b"=" + value for (name, _), value in zip(headers, values, strict=True))
        return b",".join(pairs) or b"-"


@dataclass(frozen=True)
class LineParser:
    as_json: bool = False
    base64: bool = False
    key_separator: bytes | None = None
    null_marker: bytes | None = None
    keep_blank: bool = False
    # For every record.
    headers: HeaderList = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.as_json and (self.base64 or self.key_separator or self.null_marker or self.keep_blank):
            raise BadInput(
                "With --json each line holds its own key and value. "
                "Leave out --base64, --key-separator, --null-marker and --keep-blank."
            )

    @property
    def takes_lines_as_they_are(self) -> bool:
        return not self.as_json and not self.base64 and self.null_marker is None

    def parse(self, line: bytes) -> Record:
        """Raises ValueError with what is wrong, worded to follow "Line 5"."""
        if self.as_json:
            record = from_json(line)
            record.headers += self.headers
            return record
        if self.key_separator is None:
            return Record(None, self._read(line), self.headers)
        key, separator, value = line.partition(self.key_separator)
        if not separator:
            shown = self.key_separator.decode(errors="replace")
            raise ValueError(f"has no {shown!r} after its key. Add one, or change --key-separator.")
        return Record(self._read(key), self._read(value), self.headers)

    def _read(self, text: bytes) -> bytes | None:
        if text == self.null_marker or (self.base64 and text == BASE64_NULL):
            return None
        return from_base64(text) if self.base64 else text


def _origin(message: Message) -> bytes:
    milliseconds = message.timestamp()[1]
    try:
        time = (EPOCH + timedelta(milliseconds=milliseconds)).isoformat(timespec="milliseconds")
    except OverflowError:
        time = str(milliseconds)
    return f"{time.replace('+00:00', 'Z')}\t{message.partition()}:{message.offset()}".encode()
