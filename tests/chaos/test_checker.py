import json
from types import SimpleNamespace

import pytest

from tests.chaos import folding
from tests.chaos.checker import compare

A1, A2, B1 = COMMITTED = [("a", 1, "x"), ("a", 2, "y"), ("b", 1, "z")]


@pytest.mark.parametrize(
    ("arrived", "kinds"),
    [
        ([B1, A1, A2], []),
        ([A1, B1], ["lost"]),
        ([A1, A2, B1, ("b", 2, "w")], ["invented"]),
        ([A1, A2, A2, B1], ["doubled"]),
        ([A2, A1, B1], ["misordered"]),
        ([A1, ("a", 2, "Y"), B1], ["altered"]),
    ],
)
def test_each_broken_promise_is_named(arrived, kinds):
    assert [line.split()[1] for line in compare("topic", COMMITTED, arrived)] == kinds


def fold_faults(changes, rows, *, keyed=True, may_be_read_again=False):
    """Each change is (op, before, after), of rows (id, value)."""
    records = []
    for moment, (op, *images) in enumerate(changes):
        before, after = (image and dict(zip(("id", "value"), image, strict=True)) for image in images)
        change = {"op": op, "before": before, "after": after, "ts_ms": moment, "source": {"server_id": 1}}
        records.append(
            SimpleNamespace(key=(before or after)["id"] if keyed else None, value=json.dumps(change))
        )
    found = folding.faults(records, ("id", "value"), rows, may_be_read_again=may_be_read_again)
    return [kind for kind, examples in found.items() if examples]


OLD, NEW, OTHER = (1, "old"), (1, "new"), (2, "other")


@pytest.mark.parametrize(
    ("changes", "rows", "options", "kinds"),
    [
        ([("c", None, OLD), ("u", OLD, NEW), ("c", None, OTHER), ("d", OTHER, None)], [NEW], {}, []),
        ([("c", None, OLD)], [], {}, ["extra"]),
        ([("c", None, OLD)], [NEW], {}, ["missing", "extra"]),
        ([("c", None, OLD), ("d", NEW, None)], [], {}, ["misfit"]),
        ([("c", None, OLD), ("r", None, OLD)], [OLD], {}, ["republished"]),
        ([("c", None, OLD), ("c", None, OLD), ("d", OLD, None)], [OLD], {"keyed": False}, []),
        ([("c", None, OLD), ("c", None, OLD)], [OLD], {"keyed": False}, ["extra"]),
        ([("d", OLD, None)], [], {"keyed": False}, ["misfit"]),
        ([("c", None, OLD), ("r", None, OTHER)], [OTHER], {"may_be_read_again": True}, []),
        ([("r", None, OTHER), ("c", None, OLD)], [OTHER], {"may_be_read_again": True}, ["extra"]),
    ],
)
def test_each_fault_of_a_fold_is_named(changes, rows, options, kinds):
    assert fold_faults(changes, rows, **options) == kinds
