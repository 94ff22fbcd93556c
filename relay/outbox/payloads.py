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


class _NotJson(Exception):
    """A value that JSON cannot hold. Each enclosing dict or list adds its key to `path`."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.path = ""


def serialise(payload: object) -> bytes | None:
    if payload is None:
        return None
    if isinstance(payload, (bytes, bytearray, memoryview)):
        return bytes(payload)
    try:
        return str.encode(payload) if isinstance(payload, str) else orjson.dumps(_normalise(payload, 0))
    except _NotJson as error:
        raise InvalidEvent(f"payload{error.path[:200]} {error.reason}") from None
    except (ValueError, orjson.JSONEncodeError) as error:
        raise InvalidEvent(
            f"The payload cannot be encoded ({error}). Correct that value, or pass bytes."
        ) from error


def _normalise(value: Any, depth: int) -> object:
    """A copy of `value` that orjson encodes without loss.

    On its own, orjson writes NaN as null, refuses large integers, and crashes on deeply nested tuples.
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
        return _normalise_other(value, depth)
    if depth >= MAX_DEPTH:
        raise InvalidEvent(f"The payload contains itself, or is nested over {MAX_DEPTH} deep. Flatten it.")

    for key, item in items:
        kind = type(item)
        if kind is str or item is None or kind is bool or (kind is int and -_INT64 <= item < _INT64):
            continue
        try:
            copy[key] = _normalise(item, depth + 1)
        except _NotJson as error:
            error.path = f"[{key!r}]{error.path}"
            raise
    return copy


def _normalise_other(value: Any, depth: int) -> object:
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
        return _normalise(value.value, depth)
    if value is None or isinstance(value, (str, bool, orjson.Fragment)):
        return value
    if isinstance(value, int):
        return orjson.Fragment(str(int(value)))
    if not isinstance(value, type):
        if hasattr(value, "model_dump_json"):
            return _pydantic_json(value)
        if dataclasses.is_dataclass(value):
            fields = dataclasses.fields(value)
            return _normalise({field.name: getattr(value, field.name) for field in fields}, depth)
    if isinstance(value, Mapping):
        return _normalise(dict(value), depth)
    raise _NotJson(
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
            except _NotJson as error:
                error.path = f"[{key!r}]{error.path}"
                raise


def _require_finite(number: float | Decimal) -> None:
    if not (number.is_finite() if isinstance(number, Decimal) else math.isfinite(number)):
        raise _NotJson(f"is {number}, which JSON cannot hold. Use None or a string.")


def _with_text_keys(mapping: dict[object, object]) -> dict[str, object]:
    named = {_key_text(key): item for key, item in mapping.items()}
    if len(named) < len(mapping):
        raise _NotJson('has two keys that are the same in JSON, such as 1 and "1". Keep one.')
    return named


def _key_text(key: object) -> str:
    if isinstance(key, Enum):
        return _key_text(key.value)
    if isinstance(key, (date, time)):
        return key.isoformat()
    if isinstance(key, (str, int, UUID, Decimal)) and not isinstance(key, bool):
        return str.__str__(str(key))  # orjson refuses subclasses of str as keys.
    raise _NotJson(f"has a key of type {type(key).__name__}. Use strings as keys.")
