"""Standard streams that are closed or full. Losing the log never stops the work, but losing output does."""

import atexit
import io
import os
import sys
from contextlib import suppress
from typing import Any, TextIO

from relay.core.errors import Stop

_STDIN, _STDOUT, _STDERR = range(3)


class _Log(io.FileIO):
    def write(self, data: Any) -> int:
        with suppress(OSError):
            if (written := super().write(data)) is not None:
                return written
        return len(data)


class _Output(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise  # Click ends quietly when a pipe's reader has gone.
        except OSError as error:
            # Python would try the buffered rest once more as it exits, and report that too.
            atexit.register(_open_null, _STDOUT, os.O_WRONLY)
            raise Stop(
                f"Standard output cannot be written: {error.strerror}. Send it somewhere else."
            ) from None


def guard_streams() -> None:
    for descriptor, stream in ((_STDIN, sys.stdin), (_STDOUT, sys.stdout), (_STDERR, sys.stderr)):
        if stream is None:
            # Or the next socket would get this number, and with it what a library prints. Writes still fail.
            _open_null(descriptor, os.O_RDONLY)
    sys.stdout = _text(_Output(_STDOUT, "w", closefd=False), sys.stdout)
    sys.stderr = _text(_Log(_STDERR, "w", closefd=False), sys.stderr)


def _open_null(descriptor: int, mode: int) -> None:
    os.dup2(os.open(os.devnull, mode), descriptor)
    os.set_inheritable(descriptor, True)


def _text(raw: io.FileIO, original: TextIO | None) -> TextIO:
    encoding, errors = (original.encoding, original.errors) if original else (None, "backslashreplace")
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, errors, line_buffering=True)
