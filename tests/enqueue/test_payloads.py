import json
import re
from collections import namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from types import MappingProxyType
from typing import Any
from uuid import UUID

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relay.outbox import InvalidEvent
from relay.outbox.payloads import MAX_DEPTH, serialise

ID = UUID(int=1)
HUGE = 2**70


class Colour(Enum):
    RED = "red"


class Size(StrEnum):
    LARGE = "L"


class Level(IntEnum):
    HIGH = 3


class Moment(datetime):
    pass


class Weight(float):
    pass


@dataclass
class Line:
    price: object
    _private: int = 1

    def __post_init__(self):
        self.no_field = "secret"


class Model(pydantic.BaseModel):
    total: Decimal = pydantic.Field(Decimal("1.10"), allow_inf_nan=True)
    anything: Any = None


@pytest.mark.parametrize(
    ("payload", "stored"),
    [
        (None, None),
        (b"\xff\x00", b"\xff\x00"),
        (bytearray(b"\xff"), b"\xff"),
        (memoryview(b"\xff"), b"\xff"),
        ("", b""),
        ('{"b":1,"a":12345678901234567890.10} é', '{"b":1,"a":12345678901234567890.10} é'.encode()),
    ],
)
def test_bytes_and_text_are_stored_as_they_are(payload, stored):
    assert serialise(payload) == stored


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"b": 1, "a": [None, True, 0.1, "é"]}, '{"b":1,"a":[null,true,0.1,"é"]}'),
        (Decimal("12345678901234567890.10"), '"12345678901234567890.10"'),
        (-HUGE, f"-{HUGE}"),
        (ID, f'"{ID}"'),
        (datetime(2024, 5, 1, 10, 0, 0, 5, UTC), '"2024-05-01T10:00:00.000005+00:00"'),
        (Moment(2024, 5, 1), '"2024-05-01T00:00:00"'),
        ([date(2024, 5, 1), time(10, tzinfo=UTC)], '["2024-05-01","10:00:00+00:00"]'),
        ([Colour.RED, Size.LARGE, Level.HIGH, Weight(1.5)], '["red","L",3,1.5]'),
        (namedtuple("Point", "x y")(1, 2), "[1,2]"),
        (MappingProxyType({"a": 1}), '{"a":1}'),
        ({1: 1, ID: 2, Size.LARGE: 3, date(2024, 5, 1): 4}, f'{{"1":1,"{ID}":2,"L":3,"2024-05-01":4}}'),
        (Line(Decimal("0.10")), '{"price":"0.10","_private":1}'),
        (Model(anything=[HUGE, "NaN", None]), f'{{"total":"1.10","anything":[{HUGE},"NaN",null]}}'),
    ],
)
def test_json_is_exact_alone_and_nested(value, text):
    assert serialise(value).decode() == text
    assert serialise([value, HUGE]).decode() == f"[{text},{HUGE}]"


@pytest.mark.parametrize(
    "number", [float("nan"), float("-inf"), Weight("inf"), Decimal("NaN"), Decimal("Inf")]
)
@pytest.mark.parametrize(
    ("wrap", "path"),
    [
        (lambda n: n, "payload "),
        (lambda n: {"a": [1, (n,)]}, "payload['a'][1][0] "),
        (lambda n: [Line(n)], "payload[0]['price'] "),
        (lambda n: {"m": Model(anything={"k": n})}, "payload['m']['anything']['k'] "),
        (lambda n: Model(total=Decimal(n)), "payload['total'] "),
    ],
)
def test_number_that_json_cannot_hold_is_refused_with_its_place(number, wrap, path):
    with pytest.raises(InvalidEvent, match=re.escape(path) + ".*JSON cannot hold"):
        serialise(wrap(number))


@pytest.mark.parametrize(
    ("payload", "complaint"),
    [
        ({"a": {1}}, r"payload\['a'\] is of type set"),
        ({"a": b"x"}, "of type bytes"),
        (Line, "of type type"),
        ({(1, 2): 1}, "key of type tuple"),
        ({1: 1, "1": 2}, "two keys"),
        ("\ud800", "cannot be encoded"),
        ({"a": "\ud800"}, "cannot be encoded"),
        ([10**5000], "cannot be encoded"),
        (Model(anything=object()), "cannot be encoded"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isascii() else "",
)
def test_value_without_a_json_form_is_refused(payload, complaint):
    with pytest.raises(InvalidEvent, match=complaint):
        serialise(payload)


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: {"a": v}, lambda v: (v,), Line])
def test_nesting_has_one_limit(wrap):
    payload = 1
    for _ in range(MAX_DEPTH):
        payload = wrap(payload)

    assert json.loads(serialise(payload))
    with pytest.raises(InvalidEvent, match="nested"):
        serialise(wrap(payload))


def test_payload_that_contains_itself_is_refused():
    payload = {}
    payload["a"] = payload["b"] = payload

    with pytest.raises(InvalidEvent, match="contains itself"):
        serialise(payload)


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.recursive(
            scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8
        ),
        max_size=3,
    )
)
def test_any_json_value_comes_back_the_same(value):
    assert repr(json.loads(serialise(value))) == repr(value)
