"""Reads a replay from a properties file with the keys of the Java Kafka Replayer."""

import difflib
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from relay.core.errors import BadInput
from relay.core.kafka_names import is_legal_topic
from relay.core.times import time
from relay.kafka.group_admin import group_name
from relay.kafka.offsets import LARGEST_OFFSET, LARGEST_PARTITION, whole_number
from relay.kafka.properties import entries
from relay.tools.replay.job import RecordRange

log = logging.getLogger(__name__)

_DEFAULT_GROUP = "replay-consumer-group"
_DEFAULT_IDLE_SECONDS = 10
_LARGEST_INT = 2**31 - 1
# Java has no trailing comments, but the Replayer's own examples do.
_TRAILING_COMMENT = re.compile(r"(?:^|\s)#.*", re.DOTALL)
_BROKER = re.compile(r"(?:\w+://)?(?:[\w.-]+|\[[\w:.%]+\])(?::\d{1,5})?", re.ASCII)


@dataclass(frozen=True)
class ReplayFile:
    source_brokers: str
    target_brokers: str
    from_topic: str
    to_topic: str
    selection: RecordRange
    idle_timeout: float
    interval: float


def _whole_number(least: int, most: int) -> Callable[[str], int]:
    return lambda text: whole_number(text, least, most)


def _topic(text: str) -> str:
    if not is_legal_topic(text):
        raise ValueError(
            f"{text!r} is not a topic's name. Use letters, digits, dots, dashes and underscores."
        )
    return text


def _brokers(text: str) -> str:
    brokers = text.replace(",", " ").split()
    if not brokers or not all(map(_BROKER.fullmatch, brokers)):
        # The value is not shown, because it may hold a password.
        raise ValueError("this is not a list of brokers. Write it as host:9092,host:9092, without quotes.")
    return ",".join(brokers)


_REQUIRED: dict[str, Callable[[str], Any]] = {
    "kafka.source.bootstrap.servers": _brokers,
    "kafka.target.bootstrap.servers": _brokers,
    "kafka.source.topic": _topic,
    "kafka.target.topic": _topic,
}
_READERS = _REQUIRED | {
    "kafka.group.id": group_name,
    "kafka.partition": _whole_number(0, LARGEST_PARTITION),
    "kafka.offset": _whole_number(0, LARGEST_OFFSET),
    "kafka.timestamp": time,
    "kafka.max.messages": _whole_number(1, LARGEST_OFFSET),
    "kafka.processing.delay": _whole_number(0, _LARGEST_INT),
    "kafka.consumer.timeout": _whole_number(1, _LARGEST_INT),
}


def read_replay_file(path: str) -> ReplayFile:
    values: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for line, key, text in entries(path):
        with _naming(path, line):
            value = _read(key, _TRAILING_COMMENT.sub("", text).strip())
            if key in lines and values[key] != value:
                raise ValueError(f"{key} has another value on line {lines[key]}. Remove one of them.")
        values[key], lines[key] = value, line
    if missing := [key for key in _REQUIRED if key not in values]:
        raise BadInput(f"{path} gives no {', '.join(missing)}. Add a line with key=value for each.")

    partition, offset = values.get("kafka.partition"), values.get("kafka.offset")
    if offset is not None and partition is None:
        raise BadInput(
            f"{path}, line {lines['kafka.offset']}: kafka.offset needs kafka.partition. Add that key."
        )
    if offset is not None and values.pop("kafka.timestamp", None):
        log.warning(
            "%s, line %d: kafka.offset is set, so kafka.timestamp is not used.",
            path,
            lines["kafka.timestamp"],
        )
    selection = RecordRange(
        partition=partition,
        start_offset=offset,
        start_time=values.get("kafka.timestamp"),
        count=values.get("kafka.max.messages"),
        group=values.get("kafka.group.id", _DEFAULT_GROUP) if partition is None else None,
    )
    return ReplayFile(
        source_brokers=values["kafka.source.bootstrap.servers"],
        target_brokers=values["kafka.target.bootstrap.servers"],
        from_topic=values["kafka.source.topic"],
        to_topic=values["kafka.target.topic"],
        selection=selection,
        idle_timeout=values.get("kafka.consumer.timeout", _DEFAULT_IDLE_SECONDS),
        interval=values.get("kafka.processing.delay", 0) / 1000,
    )


def _read(key: str, text: str) -> Any:
    if key not in _READERS:
        close = difflib.get_close_matches(key[:100].lower(), _READERS, 1, 0.75)
        fix = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(_READERS)}."
        raise ValueError(f"the key {key[:100]!r} is unknown. {fix}")
    if not text:
        # Taken as absent, an empty limit would copy the whole topic.
        raise ValueError(f"{key} has no value. Give it one, or remove the line.")
    try:
        return _READERS[key](text)
    except ValueError as fault:
        raise ValueError(f"{key}: {fault}") from None


@contextmanager
def _naming(path: str, line: int) -> Iterator[None]:
    try:
        yield
    except ValueError as fault:
        raise BadInput(f"{path}, line {line}: {fault}") from None
