"""Keeps the foreign keys in the schema topic, so that a relay knows those dropped while it was down."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

import orjson
from zlib_ng.zlib_ng import crc32

from relay.cdc.cascades.foreign_keys import ForeignKeys
from relay.cdc.cascades.reach import Cascades, ForeignKey
from relay.cdc.cascades.views import place_at
from relay.core.stored import Damaged, validate
from relay.kafka.records import Run
from relay.model.generation import SchemaTopic, private_message

_PREFIX = "foreign-keys "


class StoredKeys:
    """One record for each database. The position holds their checksum, and only while they are complete.

    A release that does not keep the records up to date also drops that checksum.
    """

    def __init__(self, schema_topic: SchemaTopic, keys: ForeignKeys) -> None:
        self._topic = schema_topic.topic
        self._keys = keys
        self._stored: dict[str, list[ForeignKey]] = {}
        self._saved: Cascades | None = None
        self._checksum = 0
        try:
            for name, record in schema_topic.private.items():
                if name.startswith(_PREFIX):
                    self._stored[name.removeprefix(_PREFIX)] = _parse(record)
        except Damaged as damage:
            raise schema_topic.foreign_record(damage) from None

    def recall(self, checksum: int | None) -> None:
        """Takes the position's checksum. If it fits, the stored keys join those from the catalog."""
        stored = {key for keys in self._stored.values() for key in keys}
        if checksum == _checksum(stored):
            self._keys.recall(stored)

    def save(self) -> list[Run]:
        """The records for what has changed. Call it for each batch, before `checksum_at`."""
        if (cascades := self._keys.cascades) is self._saved:
            return []
        by_database: dict[str, list[ForeignKey]] = {database: [] for database in self._stored}
        for key in cascades.keys:
            by_database.setdefault(key.child[0], []).append(key)
        messages = [
            private_message(_PREFIX + database, {"keys": list(map(_fields, keys))})
            for database, keys in by_database.items()
            if keys != self._stored.get(database)
        ]
        self._stored, self._saved, self._checksum = by_database, cascades, _checksum(cascades.keys)
        if not messages:
            return []
        names, values = zip(*messages, strict=True)
        return [Run(self._topic, names, values, partitions=repeat(0), is_internal=True)]

    def checksum_at(self, position: dict[str, Any]) -> int | None:
        return self._checksum if self._keys.are_complete_at(place_at(position)) else None


def _fields(key: ForeignKey) -> tuple[object, ...]:
    return key.child, key.name, key.parent, key.on_delete, key.on_update, key.pairs


def _parse(record: dict[str, Any]) -> list[ForeignKey]:
    name = tuple[str, str]
    stored = validate(list[tuple[name, str, name, str, str, tuple[name, ...]]], record.get("keys"))
    return [ForeignKey(*fields) for fields in stored]


def _checksum(keys: Iterable[ForeignKey]) -> int:
    return int(crc32(orjson.dumps([_fields(key) for key in sorted(keys)])))
