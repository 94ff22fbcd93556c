"""Has MySQL pack many rows into one value, which Python splits much faster than PyMySQL parses rows."""

from collections.abc import Sequence


def size_limit(max_bytes: int) -> str:
    """The optimizer hint that a packing query needs. MySQL cuts a longer value short."""
    return f"SET_VAR(group_concat_max_len = {max_bytes:d})"


class Packer:
    """Select `sql` together with COUNT(*), and pass both to `split`.

    `fields` are SQL expressions that are never NULL. `end` follows each of their values. Its first byte
    must differ from its others, so that a match can never start inside the value before it.
    """

    def __init__(self, fields: Sequence[str], end: bytes) -> None:
        self.end = end
        self._width = len(fields)
        row = ", ".join(f"{field}, x'{end.hex()}'" for field in fields)
        # The explicit collation makes the whole value binary, so that no text in it is converted.
        # GROUP_CONCAT copies each of its arguments separately, so a single one is quicker.
        self.sql = f"GROUP_CONCAT(CONCAT({row} COLLATE `binary`) SEPARATOR '')"

    def split(self, packed: bytes, rows: int) -> list[bytes] | None:
        """The values, row after row. None if one of them holds `end`, or if MySQL cut the result short."""
        values = packed.split(self.end)
        return None if values.pop() or len(values) != rows * self._width else values

    def is_whole(self, packed: bytes, rows: int) -> bool:
        """Whether `split` will succeed, for a caller that wants to split later."""
        return packed.count(self.end) == rows * self._width and (not packed or packed.endswith(self.end))
