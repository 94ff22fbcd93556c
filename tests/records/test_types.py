import pytest

from relay.binlog.rows import images
from tests.records.samples import SAMPLES, fill, numbers
from tests.records.support import assert_same


@pytest.mark.parametrize("nullable", [True, False])
def test_edge_values_of_every_type_arrive_as_stored(bench, nullable):
    expected = fill(bench.session, "t", SAMPLES, nullable)

    assert_same(bench.check(), expected)


def test_long_doubles_keep_their_last_digits(bench):
    doubles = [-3.770740325397675e-159, -2.2266169277427062e213, -1.2345678901234567e-10]
    expected = fill(bench.session, "t", {"DOUBLE": numbers(*doubles)})

    assert_same(bench.check(), expected)


def test_readers_specialised_for_a_null_bitmap_give_the_same_rows(bench, monkeypatch):
    monkeypatch.setattr(images, "_ROWS_BEFORE_SPECIALISING", 1)
    expected = fill(bench.session, "t", SAMPLES)
    for row in expected:  # The new code serves the events after the one that called for it.
        bench.session.execute(f"UPDATE t SET id = id + 100 WHERE id = {row['id']}")

    assert_same(list(bench.streamed().values()), [row | {"id": row["id"] + 100} for row in expected])
