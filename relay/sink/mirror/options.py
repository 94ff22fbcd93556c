"""What the options of `relay sink` ask of its mirrors."""

from typing import NamedTuple


class MirrorOptions(NamedTuple):
    # Patterns for TABLE.INDEX, and for a view's name.
    excluded_indexes: tuple[str, ...] = ()
    excluded_views: tuple[str, ...] = ()
    # A command that ends by itself sees its DDL through. A service goes on with the other tables meanwhile.
    waits_for_ddl: bool = True
