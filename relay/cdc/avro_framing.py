"""Registers the schemas of Avro records, and puts their ids in front of keys and values."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from operator import add
from typing import Literal

from relay.cdc.avro_settings import AvroSettings
from relay.core.errors import Busy, Retry
from relay.core.memo import Memo
from relay.formats.avro.binary import struct_writer
from relay.formats.avro.layout import LAYOUTS, TAG_SIZE
from relay.formats.avro.schemas import avro_schema
from relay.formats.connect_schema import ConnectSchema
from relay.formats.envelope import Records
from relay.formats.shape import StructWriter
from relay.kafka.avro_reader import AvroReader
from relay.kafka.records import Run
from relay.kafka.registry import SchemaRegistry, frame
from relay.publish.source import Batch

log = logging.getLogger(__name__)

_FRAMES_KEPT = 100_000


class AvroFraming:
    """It registers a schema with its first record, and so in the order in which the topic has them.

    Only then does it need the registry. It blocks meanwhile, and raises as `SchemaRegistry` does.
    """

    def __init__(self, settings: AvroSettings) -> None:
        self._names = settings.names
        self._registry = SchemaRegistry(settings.registry)
        self.read = AvroReader(self._registry).read
        # By topic and tag, the frames of keys and of values.
        self._frames = Memo(self._register_layout, _FRAMES_KEPT)

    def preflight(self, *, waits: bool) -> None:
        try:
            self._registry.compatibility()
        except Retry as outage:
            raise Busy(str(outage)) if waits else outage from None

    def require_end_of_outage(self) -> None:
        """Spares MySQL the reading of changes and chunks that could not be published anyway."""
        if self._registry.is_down:
            self._registry.compatibility()

    def struct(self, schema: ConnectSchema, topic: str, part: Literal["key", "value"]) -> StructWriter:
        """A `StructFormat`, for the records that are reshaped."""
        return struct_writer(schema, self._register(schema, topic, part))

    def frame(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """For the records that an encoder has written with a layout's tag. All others pass as they are."""
        for batch in batches:
            batch.runs = list(map(self._framed, batch.runs))
            yield batch
            del batch

    def _framed(self, run: Run) -> Run:
        tag = next(filter(None, run.values), b"")[:TAG_SIZE]
        if tag not in LAYOUTS:
            return run
        key_frame, value_frame = self._frames[run.topic, tag]
        whole = list(filter(None, run.values))
        if len(whole) == len(run.keys) and all(run.keys) and all(map(bytes.startswith, whole, repeat(tag))):
            # The usual run has no tombstones and one layout, and these loops run in C.
            framed = list(map(bytes.replace, whole, repeat(tag), repeat(value_frame), repeat(1)))
            return replace(run, keys=list(map(add, repeat(key_frame), run.keys)), values=framed)
        keys: Records = []
        values: Records = []
        for key, value in zip(run.keys, run.values, strict=True):
            # A tombstone has the layout of the delete before it.
            if value:
                if not value.startswith(tag):
                    tag = value[:TAG_SIZE]
                    key_frame, value_frame = self._frames[run.topic, tag]
                value = value.replace(tag, value_frame, 1)
            keys.append(key and key_frame + key)
            values.append(value)
        return replace(run, keys=keys, values=values)

    def _register_layout(self, place: tuple[str, bytes]) -> tuple[bytes, bytes]:
        topic, layout = place[0], LAYOUTS[place[1]]
        key_frame = self._register(layout.key, topic, "key") if layout.key else b""
        return key_frame, self._register(layout.value, topic, "value")

    def _register(self, schema: ConnectSchema, topic: str, part: str) -> bytes:
        schema_id = self._registry.register(f"{topic}-{part}", avro_schema(schema, self._names))
        log.debug("The %ss of %s have the schema %d.", part, topic, schema_id)
        return frame(schema_id)
