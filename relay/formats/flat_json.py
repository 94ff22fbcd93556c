"""The fast path of flat records in JSON. It cuts each row out of its envelope, and never parses the row."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import msgspec
from orjson import dumps

from relay.formats.envelope import Records
from relay.formats.flat import DELETED, Flattening


class RowCutter:
    """It must give the same records as `Reshaper.write`. It adds no headers and no transaction block."""

    def __init__(self, flat: Flattening, keeps_tombstones: bool) -> None:
        self._flat = flat
        self._keeps_tombstones = keeps_tombstones

        def raw(block: str, *always: str) -> list[tuple[str, Any]]:
            names = {*always, *(each.field for each in flat.fields if each.block == block)}
            return [(name, msgspec.Raw) for name in names]

        members = raw("", "before", "after", "op")
        if source := raw("source"):
            members.append(("source", msgspec.defstruct("Source", source, gc=False)))
        self._decode = msgspec.json.Decoder(msgspec.defstruct("Envelope", members, gc=False)).decode
        paths = [each.path for each in flat.fields]
        self._added = attrgetter(*paths) if paths else None
        self._endings = {is_delete: self._ending(is_delete) for is_delete in (False, True)}

    def cut(self, keys: Sequence[bytes | None], values: Sequence[bytes | None]) -> tuple[Records, Records]:
        new_keys: Records = []
        rows: Records = []
        decode, added, rewrites = self._decode, self._added, self._flat.rewrites_deletes
        for key, value in zip(keys, values, strict=True):
            row = None
            if value is not None:
                envelope: Any = decode(value)
                is_delete = (op := bytes(envelope.op)) == b'"d"'
                if op == b'"t"' or (is_delete and self._flat.deletes == "drop"):
                    continue
                if rewrites or not is_delete:
                    row = bytes(envelope.before if is_delete else envelope.after)
                    if added or rewrites:
                        row = row[:-1] + self._endings[is_delete] % (added(envelope) if added else ())
            elif not self._keeps_tombstones:
                continue
            new_keys.append(key)
            rows.append(row)
        return new_keys, rows

    def _ending(self, is_delete: bool) -> bytes:
        """A %-template for what follows the row's last column."""
        members = [(DELETED, b'"true"' if is_delete else b'"false"')] * self._flat.rewrites_deletes
        members += [(each.name, b"%b") for each in self._flat.fields]
        return b"".join(b",%b:%b" % (dumps(name).replace(b"%", b"%%"), slot) for name, slot in members) + b"}"
