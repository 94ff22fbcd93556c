"""Reads a properties file, as Java's tools do."""

from pathlib import Path

from relay.errors import BadInput
from relay.files import read_text


def read_properties(path: str | Path) -> dict[str, str]:
    import javaproperties  # Slow to import, and most commands are given no file.

    try:
        properties = javaproperties.loads(read_text(path))
    except javaproperties.InvalidUEscapeError:
        raise BadInput(f"{path} has a broken \\u escape. Write each backslash in it twice.") from None
    return {name: value.strip() for name, value in properties.items()}
