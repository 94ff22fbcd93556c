import pytest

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
