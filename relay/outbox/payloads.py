"""A payload as the bytes that consumers will get."""

import dataclasses
import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import orjson

from relay.outbox.refusals import InvalidEvent

MAX_DEPTH = 254  # orjson's own limit
_ORJSON_INTEGERS = range(-(2**63), 2**64)


class _Unfit(Exception):
    """A value that JSON cannot hold. The path to it is gathered on the way out."""

    def __init__(self, complaint: str) -> None:
        self.complaint = complaint
        self.path = ""


def serialise(payload: object) -> bytes | None:
    if payload is None:
        return None
    if isinstance(payload, (bytes, bytearray, memoryview)):
        return bytes(payload)
    try:
        return str.encode(payload) if isinstance(payload, str) else _to_json(payload)
    except _Unfit as unfit:
        raise InvalidEvent(f"payload{unfit.path[:200]} {unfit.complaint}") from None
    except (ValueError, orjson.JSONEncodeError) as error:
        raise InvalidEvent(
            f"The payload cannot be encoded ({error}). Correct that value, or pass bytes."
        ) from error


def _to_json(payload: object) -> bytes:
    try:
        # orjson would write a dataclass's attributes, which are not always its fields.
        encoded = orjson.dumps(payload, _simplify, orjson.OPT_PASSTHROUGH_DATACLASS)
    except orjson.JSONEncodeError:
        return orjson.dumps(_rebuild(payload, 0))
    if b"null" in encoded:
        _rebuild(payload, 0)  # orjson writes NaN as null, and only a walk tells them apart.
    return encoded


def _simplify(value: Any) -> object:
    """One step from a value that orjson does not know towards one that it does."""
    if isinstance(value, Decimal):
        _require_finite(value)
        # As a JSON number, most consumers would read it into a float and lose digits.
        return str(value)
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, float):
        return float(value)
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    if not isinstance(value, type):
        if hasattr(value, "model_dump_json"):
            return _pydantic_json(value)
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise _Unfit(
        f"is of type {type(value).__name__}, which has no JSON form. "
        "Turn it into a dict, a list, a string or a number."
    )


def _pydantic_json(model: Any) -> orjson.Fragment:
    text = model.model_dump_json()
    if "null" in text or "NaN" in text or "Infinity" in text:
        _require_finite_throughout(model.model_dump())
    return orjson.Fragment(text)


def _require_finite_throughout(value: object) -> None:
    if isinstance(value, (float, Decimal)):
        _require_finite(value)
    elif isinstance(value, (dict, list, tuple, set, frozenset)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                _require_finite_throughout(item)
            except _Unfit as unfit:
                unfit.path = f"[{key!r}]{unfit.path}"
                raise


def _require_finite(number: float | Decimal) -> None:
    if not (number.is_finite() if isinstance(number, Decimal) else math.isfinite(number)):
        raise _Unfit(f"is {number}, which JSON cannot hold. Use None or a string.")


def _rebuild(value: object, depth: int) -> object:
    """The slow way: a copy that orjson writes exactly, or a complaint that says where the fault is."""
    if value is None or isinstance(value, (str, orjson.Fragment)):
        return value
    if isinstance(value, int):
        return value if int(value) in _ORJSON_INTEGERS else orjson.Fragment(str(int(value)))
    if isinstance(value, float):
        _require_finite(value)
        return float(value)
    if not isinstance(value, (dict, list)):
        return _rebuild(_simplify(value), depth)
    if depth >= MAX_DEPTH:
        raise InvalidEvent(f"The payload contains itself, or is nested over {MAX_DEPTH} deep. Flatten it.")

    copy: dict[object, object] = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        try:
            copy[key] = _rebuild(item, depth + 1)
        except _Unfit as unfit:
            unfit.path = f"[{key!r}]{unfit.path}"
            raise
    if isinstance(value, list):
        return list(copy.values())
    named = {key if type(key) is str else _key_text(key): item for key, item in copy.items()}
    if len(named) < len(copy):
        raise _Unfit('has two keys that JSON spells alike, as it does 1 and "1". Keep one.')
    return named


def _key_text(key: object) -> str:
    if isinstance(key, Enum):
        return _key_text(key.value)
    if isinstance(key, (date, time)):
        return key.isoformat()
    if isinstance(key, (str, int, UUID, Decimal)) and not isinstance(key, bool):
        return "".join(str(key))  # An exact str, even from a subclass that returns itself.
    raise _Unfit(f"has a key of type {type(key).__name__}. Use strings as keys.")
