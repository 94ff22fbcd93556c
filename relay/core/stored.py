"""The one way to read back what a relay or a sink has stored: first its version, then its shape.

A shape is a type, usually a dataclass, and its annotations are the rules. Unknown fields are ignored.
The caller knows where the value is stored, so it catches `Damaged` and adds the place and the fix.
"""

from typing import Annotated, Any, TypeVar

import msgspec
import orjson

from relay.core.errors import Stop

T = TypeVar("T")

# An offset, an id or a number of things.
Count = Annotated[int, msgspec.Meta(ge=0)]


class Damaged(Stop):
    """A stored value that no release would write. The message is only the cause, with no full stop."""


class LaterRelease(Stop):
    """A later release stored the value. It is probably intact, so no repair may overwrite it."""


def require(condition: object, cause: str) -> None:
    if not condition:
        raise Damaged(cause)


def require_version(found: object, latest: int, subject: str) -> None:
    if type(found) is not int or found < 1:
        raise Damaged("it has no valid version")
    if found > latest:
        raise LaterRelease(f"{subject} has format {found}, from a later release. Upgrade outbox-relay.")


def parse(value: bytes | None) -> Any:
    try:
        return orjson.loads(value or b"")
    except orjson.JSONDecodeError:
        raise Damaged("it is not JSON") from None


def validate(shape: type[T], stored: object, *, required: str = "") -> T:
    """`required` names the fields that have a default in the shape, but that every release has written."""
    try:
        value = msgspec.convert(stored, shape, str_keys=True)
    except msgspec.ValidationError as error:
        raise Damaged(str(error).replace("`", "")) from None
    for name in required.split():
        require(isinstance(stored, dict) and name in stored, f"it lacks the field {name}")
    return value


def versioned(stored: object, latest: int, subject: str) -> dict[str, Any]:
    """The fields of an object whose `version` this release can read."""
    fields = validate(dict[str, Any], stored)
    require_version(fields.get("version"), latest, subject)
    return fields
