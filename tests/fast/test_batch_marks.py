"""Batch numbers and their header, without a server."""

from itertools import repeat

import pytest

from relay.cdc.numbering import BatchNumbers
from relay.cdc.position import CapturePosition
from relay.core.errors import BadRecord
from relay.core.stored import LaterRelease
from relay.kafka.records import Run
from relay.model.batch_mark import BatchMark
from relay.model.generation import SchemaTopic


def numbers_after(position, *, is_on=True):
    """Its host's clock is far behind that of the last leader."""
    return BatchNumbers(position, SchemaTopic("relay.test.schema"), is_on=is_on, clock=lambda: 0)


def mark(numbers, *, continues):
    """The new headers of a change record, and the span's end if one is announced."""
    change = Run("cdc.shop.orders", [b"1"], [b"{}"], repeat([("cdc", b"")]))
    event = Run("outbox.event.order", [b"1"], [b"{}"], [[("id", b"")]])
    announced = SchemaTopic("relay.test.schema")
    for run in numbers.mark([change, event], continues=continues):
        announced.apply(*run.keys, *run.values)
    assert event.headers == [[("id", b"")]]
    return next(change.headers)[1:], announced.span_end


def test_successor_goes_on_with_the_numbers_and_the_span():
    numbers = numbers_after(CapturePosition(batch=700, span_start=698))

    assert [mark(numbers, continues=each) for each in (True, False, False, True)] == [
        ([("batch", b"1 701 698")], 0),
        ([("batch", b"1 702")], 702),
        ([("batch", b"1 703")], 0),
        ([("batch", b"1 704 704")], 0),
    ]


def test_relay_that_does_not_number_ends_the_span_that_it_finds():
    numbers = numbers_after(CapturePosition(batch=700, span_start=698), is_on=False)

    assert [mark(numbers, continues=True) for _ in range(2)] == [([], 701), ([], 0)]
    assert (numbers.last, numbers.span_start) == (None, None)


@pytest.mark.parametrize("value", [None, b"", b"1", b"1 x", b"0 5", b"1 5 4 3"])
def test_damaged_header_is_a_bad_record(value):
    with pytest.raises(BadRecord):
        BatchMark.decode(value)


def test_header_of_a_later_release_is_not_misread():
    with pytest.raises(LaterRelease):
        BatchMark.decode(b"2 5")
