"""Functions written at run time, so that a row costs no loop over its columns."""

import linecache
import weakref
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import count
from types import CodeType, FunctionType
from typing import Any

_NUMBERS = count(1)


class Scope:
    """The globals of generated code.

    Its source holds only this package's own text and integers. Whatever comes from a server or
    a record, names above all, gets in through `bind`, as data.
    """

    def __init__(self) -> None:
        self._globals: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def bind(self, value: object) -> str:
        """The variable under which generated code finds the value."""
        name = self._names.setdefault(id(value), f"_{len(self._names)}")
        self._globals[name] = value
        return name

    def function(self, name: str, parameters: str, body: Iterable[str]) -> Callable[..., Any]:
        """Compiles a function. Tracebacks show its source for as long as it exists."""
        source, code = _compiled("\n".join([f"def {name}({parameters}):", *indented(body), ""]))
        # Not in angle brackets, for which `linecache` would never ask for the source.
        filename = f"(generated code {next(_NUMBERS)})"
        # Each function gets a copy of the code, since the interpreter adapts code to its globals.
        function = FunctionType(code.replace(co_filename=filename), self._globals)
        linecache.cache[filename] = (lambda: source,)
        weakref.finalize(function, linecache.cache.pop, filename, None)
        return function


@lru_cache(maxsize=32)
def _compiled(source: str) -> tuple[str, CodeType]:
    """Tables of one shape, such as shards, differ only in what is bound, so they share source and code."""
    defined: dict[str, FunctionType] = {}
    exec(compile(source, "<generated>", "exec"), {}, defined)
    (function,) = defined.values()
    return source, function.__code__


def indented(lines: Iterable[str]) -> list[str]:
    return ["    " + line for line in lines]
