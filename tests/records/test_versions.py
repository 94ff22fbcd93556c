from contextlib import closing

import pytest

from tests.records.samples import SAMPLES, fill
from tests.records.support import Bench, assert_same

VECTORS = {
    "VECTOR(3)": [
        ("TO_VECTOR('[0.1, -2, 3e38]')", [0.1, -2.0, 3e38]),
        ("TO_VECTOR('[1]')", [1.0]),
    ],
    "VECTOR": [("TO_VECTOR('[1, 2]')", [1.0, 2.0])],
}


@pytest.mark.slow
@pytest.mark.parametrize(("version", "extra"), [("8.0", {}), ("9", VECTORS)])
def test_every_type_arrives_as_stored_from_other_versions(own_mysql, make_db, version, extra):
    server = own_mysql(version=version, options={"default_time_zone": "-03:30"})
    with closing(Bench(make_db(server=server))) as bench:
        expected = fill(bench.session, "t", extra | SAMPLES)

        assert_same(bench.check(), expected)
