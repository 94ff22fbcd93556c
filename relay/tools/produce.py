"""Writes lines to a topic for `relay produce`."""

import codecs
import os
import select
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

from relay.core.counts import counted
from relay.core.errors import BadInput, RelayError, Stop
from relay.core.kafka_names import check_topic_name
from relay.core.shutdown import Shutdown
from relay.kafka.admin import Admin
from relay.kafka.cluster import LARGEST_RECORD, REQUEST_SIZE
from relay.kafka.offsets import partitions_of
from relay.kafka.records import Rejected, Run
from relay.kafka.topic_admin import visible_config
from relay.kafka.writer import Writer
from relay.tools.record_json import Record
from relay.tools.record_lines import LineParser

_READ_SIZE = 256 * 1024
# Room for the largest record in base64.
_LONGEST_LINE = 2 * LARGEST_RECORD
_QUIET = 0.05
# What may be on its way to the broker.
_MOST_BYTES = 16 * 1024 * 1024
_MOST_RECORDS = 100_000


@dataclass
class Produced:
    # Acknowledged by the broker.
    records: int = 0
    blank_lines: int = 0


def prepare_topic(admin: Admin, topic: str, partition: int | None) -> bool:
    """True if the topic had to be created."""
    check_topic_name(topic)
    missing = admin.describe(topic) is None
    admin.ensure(topic)
    partitions_of(admin, topic, partition)
    return missing


def produce(
    admin: Admin, topic: str, partition: int | None, parser: LineParser, descriptor: int, shutdown: Shutdown
) -> Produced:
    produced = Produced()
    # A request above the topic's limit fails even where each record in it would fit.
    config = visible_config(admin, topic)
    limit = int(config.get("max.message.bytes", LARGEST_RECORD))
    with Writer(admin, None, shutdown, max(min(limit // 2, REQUEST_SIZE), 1)) as writer:
        try:
            _send(writer, _runs(topic, parser, _lines(descriptor, shutdown), produced), partition, produced)
        except Rejected as rejected:
            fix = f"{admin.cluster.command('topics describe', topic, all=True)} shows what the topic allows."
            if rejected.key is None and "compact" in config.get("cleanup.policy", ""):
                fix = "The topic is compacted, so give each record a key, as with --key-separator."
            raise Stop(f"{rejected} Lines before it may have been written. {fix}") from None
        except RelayError as error:
            certainty = "The" if isinstance(error, BadInput) else "At least"
            written = counted(produced.records, "record")
            raise type(error)(f"{error} {certainty} {written} before it reached the topic.") from None
    return produced


def _send(writer: Writer, runs: Iterator[Run | None], partition: int | None, produced: Produced) -> None:
    records = size = 0

    def settle() -> None:
        nonlocal records, size
        writer.flush()
        produced.records += records
        records = size = 0

    try:
        for run in runs:
            if run:
                run.partitions = None if partition is None else repeat(partition)
                writer.write(run)
                records += len(run.values)
                size += sum(map(len, filter(None, run.values))) + sum(map(len, filter(None, run.keys)))
            if not run or records > _MOST_RECORDS or size > _MOST_BYTES:
                settle()
    except BadInput:
        settle()
        raise
    settle()


def _runs(
    topic: str, parser: LineParser, chunks: Iterator[list[bytes]], produced: Produced
) -> Iterator[Run | None]:
    """None stands for a pause in the input."""
    # In base64, a blank line stands for an empty value.
    keep_blank = parser.keep_blank or (parser.base64 and parser.key_separator is None)
    number = 0
    for chunk in chunks:
        if not chunk:
            yield None
            continue
        lines = chunk if keep_blank else list(filter(None, chunk))
        produced.blank_lines += len(chunk) - len(lines)
        if run := _whole_run(topic, parser, lines):
            yield run
        else:
            records: list[Record] = []
            for index, line in enumerate(chunk, number + 1):
                try:
                    if line or keep_blank:
                        records.append(parser.parse(line))
                except ValueError as fault:
                    if line.isspace():  # Only a plain value can consist of spaces.
                        produced.blank_lines += 1
                        continue
                    yield _run(topic, records)
                    raise BadInput(f"Line {index} {fault}") from None
            yield _run(topic, records)
        number += len(chunk)


def _whole_run(topic: str, parser: LineParser, lines: list[bytes]) -> Run | None:
    """The common case, with no Python code for each line. None where lines must be parsed one by one."""
    if not lines or not parser.takes_lines_as_they_are:
        return None
    headers = repeat(parser.headers) if parser.headers else None
    if parser.key_separator is None:
        return Run(topic, [None] * len(lines), lines, headers)
    keys, separators, values = zip(*map(bytes.partition, lines, repeat(parser.key_separator)), strict=True)
    return Run(topic, keys, values, headers) if all(separators) else None


def _run(topic: str, records: list[Record]) -> Run:
    return Run(
        topic,
        [record.key for record in records],
        [record.value for record in records],
        [record.headers for record in records],
        timestamps=[record.timestamp for record in records],
    )


def _lines(descriptor: int, shutdown: Shutdown) -> Iterator[list[bytes]]:
    """The whole lines that have arrived, without their ends; none after a moment of silence."""
    pending = bytearray()
    mark = codecs.BOM_UTF8
    while not shutdown.requested:
        if not select.select([descriptor], [], [], _QUIET)[0]:
            yield []
            continue
        block = os.read(descriptor, _READ_SIZE)
        if not block and not pending:
            return
        if not block and mark and b"\r" in pending[:-1]:
            raise BadInput("The input's lines end in CR alone. Save it with LF or CRLF line ends.")
        whole, line_end, rest = (block or b"\n").rpartition(b"\n")
        if line_end:
            text = bytes(pending + whole + line_end).removeprefix(mark)
            if mark and text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and b"\0" in text[2:4]:
                raise BadInput(
                    "The input is UTF-16, whose lines cannot be told apart as bytes. Save it as UTF-8."
                )
            mark = b""
            pending.clear()
            yield text.replace(b"\r\n", b"\n").split(b"\n")[:-1]
        if not block:
            return
        pending += rest
        if len(pending) > _LONGEST_LINE:
            raise BadInput(
                f"A line is longer than {_LONGEST_LINE >> 20} MiB, which no record can be. Split it."
            )
