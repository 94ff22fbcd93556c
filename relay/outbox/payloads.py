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

MAX_DEPTH = 200
_INT64 = 2**63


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
        return str.encode(payload) if isinstance(payload, str) else orjson.dumps(_plain(payload, 0))
    except _Unfit as unfit:
        raise InvalidEvent(f"payload{unfit.path[:200]} {unfit.complaint}") from None
    except (ValueError, orjson.JSONEncodeError) as error:
        raise InvalidEvent(
            f"The payload cannot be encoded ({error}). Correct that value, or pass bytes."
        ) from error


def _plain(value: Any, depth: int) -> object:
    """A copy that orjson writes exactly.

    Left to itself, orjson writes NaN as null, refuses large integers, and crashes on deeply nested tuples.
    """
    copy: Any
    if isinstance(value, dict):
        copy = dict(value)
        for key in copy:
            if type(key) is not str:
                copy = _with_text_keys(copy)
                break
        items = copy.items()
    elif isinstance(value, (list, tuple)):
        copy = list(value)
        items = enumerate(copy)
    else:
        return _plain_other(value, depth)
    if depth >= MAX_DEPTH:
        raise InvalidEvent(f"The payload contains itself, or is nested over {MAX_DEPTH} deep. Flatten it.")

    for key, item in items:
        kind = type(item)
        if kind is str or item is None or kind is bool or (kind is int and -_INT64 <= item < _INT64):
            continue
        try:
            copy[key] = _plain(item, depth + 1)
        except _Unfit as unfit:
            unfit.path = f"[{key!r}]{unfit.path}"
            raise
    return copy


def _plain_other(value: Any, depth: int) -> object:
    if isinstance(value, float):
        _require_finite(value)
        return float(value)
    if isinstance(value, Decimal):
        _require_finite(value)
        # As a JSON number, most consumers would read it into a float and lose digits.
        return str(value)
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Enum):
        return _plain(value.value, depth)
    if value is None or isinstance(value, (str, bool, orjson.Fragment)):
        return value
    if isinstance(value, int):
        return orjson.Fragment(str(int(value)))
    if not isinstance(value, type):
        if hasattr(value, "model_dump_json"):
            return _pydantic_json(value)
        if dataclasses.is_dataclass(value):
            fields = dataclasses.fields(value)
            return _plain({field.name: getattr(value, field.name) for field in fields}, depth)
    if isinstance(value, Mapping):
        return _plain(dict(value), depth)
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


def _with_text_keys(mapping: dict[object, object]) -> dict[str, object]:
    named = {_key_text(key): item for key, item in mapping.items()}
    if len(named) < len(mapping):
        raise _Unfit('has two keys that JSON spells alike, as it does 1 and "1". Keep one.')
    return named


def _key_text(key: object) -> str:
    if isinstance(key, Enum):
        return _key_text(key.value)
    if isinstance(key, (date, time)):
        return key.isoformat()
    if isinstance(key, (str, int, UUID, Decimal)) and not isinstance(key, bool):
        return str.__str__(str(key))  # An exact str, even from a subclass that returns itself.
    raise _Unfit(f"has a key of type {type(key).__name__}. Use strings as keys.")
