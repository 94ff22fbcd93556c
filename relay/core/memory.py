"""Hints to the C allocator and to the garbage collector."""

import gc
from functools import cache

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@cache
def keep_freed_memory() -> None:
    """Stops glibc from returning each batch's memory to the kernel, and faulting it in again for the next.

    glibc keeps up to twice the largest block that has been freed (mallopt(3)), so this frees a large one.
    The block is never written to, and so takes no real memory.
    """
    bytes(16 * 1024 * 1024)


def collect_garbage_rarely() -> None:
    """For a command that reads topics: a batch keeps many small objects alive, and none is in a cycle."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
