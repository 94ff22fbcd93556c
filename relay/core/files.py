"""Reads the small files that options name: secrets, settings and SQL."""

import os
from pathlib import Path

from relay.core.errors import BadInput
from relay.core.redact import secret


def read_text(path: str | Path, *, largest_mb: int = 1) -> str:
    largest = largest_mb * 1024 * 1024
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(largest + 1)
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}. Check its path and its owner.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > largest:
        raise BadInput(f"{path} is larger than {largest_mb} MB, which is the limit. Check its path.")
    return text


def read_secret(path: str | None, variable: str) -> str | None:
    """From the file if there is one, else from the variable. Never from an option, which `ps` would show."""
    if path is None:
        # A variable that was filled from a file often keeps that file's line end.
        return secret(os.environ.get(variable, "").rstrip("\r\n")) or None
    lines = [line.strip() for line in read_text(path).split("\n") if line.strip()]
    if len(lines) != 1:
        raise BadInput(f"{path} has {len(lines)} lines of text. Write the secret into it, and nothing else.")
    return secret(lines[0])
