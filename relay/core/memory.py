"""A hint to the C allocator."""

from functools import cache


@cache
def keep_freed_memory() -> None:
    """Stops glibc from returning each batch's memory to the kernel, and faulting it in again for the next.

    glibc keeps up to twice the largest block that has been freed (mallopt(3)), so this frees a large one.
    The block is never written to, and so takes no real memory.
    """
    bytes(16 * 1024 * 1024)
