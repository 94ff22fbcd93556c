"""A hint to the C allocator."""

from functools import cache


@cache
def keep_freed_memory() -> None:
    """Otherwise glibc returns each batch's memory to the kernel, and faults it in again for the next one.

    It keeps twice the largest block that it has seen freed (mallopt(3)). This one is never touched.
    """
    bytes(16 * 1024 * 1024)
