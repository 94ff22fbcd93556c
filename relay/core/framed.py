"""Values that all have the same long start, such as a schema, without a copy of it for each."""

from collections.abc import Iterator, Sequence
from typing import Any


class Framed(Sequence[bytes | None]):
    """Puts each value together only when it is read. None stays None."""

    def __init__(self, start: bytes, payloads: Sequence[bytes | None], end: bytes) -> None:
        self._around = (start, end)
        self._payloads = payloads

    @property
    def size(self) -> int:
        """About the bytes of all values."""
        return sum(map(len, filter(None, self._payloads))) + self.frame_size * len(self)

    @property
    def frame_size(self) -> int:
        return sum(map(len, self._around))

    def __len__(self) -> int:
        return len(self._payloads)

    def __iter__(self) -> Iterator[bytes | None]:
        around = self._around
        return (payload and payload.join(around) for payload in self._payloads)

    def __getitem__(self, index: Any) -> Any:
        found, (start, end) = self._payloads[index], self._around
        return Framed(start, found, end) if isinstance(index, slice) else found and start + found + end
