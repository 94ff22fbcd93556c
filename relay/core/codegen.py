"""Functions written at run time, so that a row costs no loop over its columns."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any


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

    def function(self, parameters: str, body: Iterable[str]) -> Callable[..., Any]:
        source = "\n".join([f"def generated({parameters}):", *indented(body)])
        # A copy, since the interpreter adapts code to the globals that it runs with.
        return FunctionType(_compiled(source).replace(), self._globals)


@lru_cache(maxsize=32)
def _compiled(source: str) -> CodeType:
    """Tables of one shape, such as shards, differ only in what is bound."""
    defined: dict[str, FunctionType] = {}
    exec(compile(source, "<generated>", "exec"), {}, defined)
    return defined["generated"].__code__


def indented(lines: Iterable[str]) -> list[str]:
    return ["    " + line for line in lines]
