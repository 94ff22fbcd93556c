"""Reads the parts of an event that are not worth a generated decoder."""

import struct

# What decoding raises when the bytes are not what they claim to be.
DAMAGE = (ValueError, LookupError, ArithmeticError, RecursionError, TypeError, struct.error)


class ByteCursor:
    """Raises ValueError rather than read past the end."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self._data = data
        self.position = position

    def __bool__(self) -> bool:
        return self.position < len(self._data)

    def take(self, size: int) -> bytes:
        start = self.position
        self.position += size
        if self.position > len(self._data):
            raise ValueError("it ends too soon")
        return self._data[start : self.position]

    def integer(self, size: int = 1) -> int:
        return int.from_bytes(self.take(size), "little")

    def packed_integer(self) -> int:
        first = self.integer()
        return first if first < 251 else self.integer({252: 2, 253: 3, 254: 8}[first])

    def packed_bytes(self) -> bytes:
        return self.take(self.packed_integer())
