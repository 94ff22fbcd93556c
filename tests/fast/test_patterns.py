"""Regular expressions as table and column patterns."""

import pytest

from relay.cdc.exclusions.lineage import Lineage
from relay.cdc.selection import Selection, names_column
from relay.core.errors import BadInput
from relay.model.patterns import all_columns_but, split_patterns

TABLES = [
    ("shop", "orders"),
    ("shop", "orders_2"),
    ("Shop", "ORDERS"),
    ("myshop", "orders"),
    ("shop", "outbox"),
]


@pytest.mark.parametrize(
    ("pattern", "captured"),
    [
        (r"/shop\.orders/", ["shop.orders", "Shop.ORDERS"]),
        (r"/orders/", []),
        (r"/shop\.orders_\d{1,2}/", ["shop.orders_2"]),
        (r"/shop\.\D+/", ["shop.orders", "Shop.ORDERS"]),
        (r"/myshop\.x|shop\.(outbox|y)/", ["shop.outbox"]),
    ],
)
def test_regex_matches_the_whole_qualified_name_in_any_case(pattern, captured):
    selection = Selection("shop", split_patterns([pattern]))

    assert [".".join(each) for each in TABLES if selection.captures(each)] == captured


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        (r"/shop.orders/", ["shop"]),
        (r"/shop_\d+\..*/", ["shop_1"]),
        (r"/.*\.orders/", ["shop", "shop_1", "crm"]),
        (r"/(?!shop\.).*/", ["shop_1", "crm"]),
        (r"/(?=(?:crm|shop)\.).*\.t/", ["shop", "crm"]),
        (r"/(?!crm\.secret).*/", ["shop", "shop_1", "crm"]),
    ],
)
def test_only_databases_that_a_regex_can_match_are_wanted(pattern, wanted):
    selection = Selection("other", (pattern,))

    assert list(filter(selection.may_want, ["shop", "shop_1", "crm", "mysql"])) == wanted


@pytest.mark.parametrize("text", ["/shop.(/", "/a/,/b/", "/shop.orders", "a.b,/c/"])
def test_broken_regex_is_refused_and_never_taken_for_a_glob(text):
    with pytest.raises(BadInput, match="regular expression"):
        split_patterns([text])


def test_column_regex_guards_the_new_name_of_its_column():
    lineage = Lineage([r"/shop\.users\.PASS\D+/"])
    lineage.note(("shop", "users"), ["id", "Password", "pass1"], ["id"], published=True)

    assert list(lineage.guarded(("shop", "users"), ["id", "pw", "pass1"])) == ["pw"]


def test_list_of_columns_leaves_out_every_other():
    others = all_columns_but(["users.id", "shop.users.na*", r"/shop\.(u)sers\.\1rl/", r"/.*\.(e)\1/"])
    columns = ["ID", "id2", "name", "url", "ee", "secret", "line\nend"]

    assert [each for each in columns if not names_column(others, ("shop", "users"), each)] == [
        *("ID", "name", "url", "ee")
    ]
