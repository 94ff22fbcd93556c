"""Reads a file of client properties, as Java's tools do."""

import re
from collections.abc import Iterator

from relay.core.errors import BadInput
from relay.core.files import read_text

_NAME = re.compile(r"[a-z_]+(\.[a-z0-9_]+)+|acks|debug|log_level|partitioner|retries")


def is_property_name(text: str) -> bool:
    """Anything else may be a stray piece of a secret, or would stand for one of the client's callbacks."""
    return bool(_NAME.fullmatch(text))


def entries(path: str) -> Iterator[tuple[int, str, str]]:
    """Each entry's line, key and value."""
    import javaproperties  # Slow to import, and most commands are given no file.

    line = 1
    try:
        for element in javaproperties.parse(read_text(path)):
            # A line of nothing but no-break spaces, as pasted from a web page, is blank too.
            if isinstance(element, javaproperties.KeyValue) and element.source.strip():
                yield line, element.key.strip(), element.value.strip()
            line += element.source.count("\n")
    except javaproperties.InvalidUEscapeError:
        raise BadInput(f"{path}, line {line}: a \\u escape is broken. Write each backslash twice.") from None


def read_properties(path: str) -> dict[str, str]:
    properties: dict[str, str] = {}
    for line, name, value in entries(path):
        # The line is never shown, because it may be the rest of a password.
        if not is_property_name(name) or not value:
            raise BadInput(
                f"{path}, line {line}: this is not a Kafka property with a value. "
                "Write each on one line, as name=value, with the name in lower case."
            )
        if value[0] == value[-1] in "\"'":
            raise BadInput(f"{path}, line {line}: the quotes would be part of the value. Remove them.")
        properties[name] = value
    if not properties:
        raise BadInput(f"{path} holds no Kafka properties. Write them into it, as name=value.")
    return properties
