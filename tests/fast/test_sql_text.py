"""Definitions from a topic are written into DDL, so each must stay inside its clause."""

import pytest

from relay.core.stored import Damaged, validate
from relay.model.definitions import ColumnDefinition, IndexDefinition
from relay.model.sql_text import names_in, words


@pytest.mark.parametrize(
    "default", ["'a, b'", r"'it''s \' -- ('", "b'01'", "0x00", "(concat(`a)`,_utf8mb4'#'))"]
)
def test_default_as_mysql_prints_it_is_one_word(default):
    assert list(words(f"`c` int DEFAULT {default},\n  KEY")) == ["`c`", "int", "DEFAULT", default, ",", "KEY"]
    assert validate(ColumnDefinition, {"name": "c", "default": default}).default == default


@pytest.mark.parametrize("text", ["", "1, DROP x", "(1), DROP x", "(1", "1)", "'a", "(1 /* ( */ )", "(1);"])
def test_text_that_leaves_its_clause_is_damage(text):
    with pytest.raises(Damaged):
        validate(ColumnDefinition, {"name": "c", "default": text})
    with pytest.raises(Damaged):
        validate(IndexDefinition, {"name": "i", "kind": "", "parts": text})


def test_names_are_told_from_strings():
    assert names_in("(concat(`a``b`,'`c`',`d'`))") == {"a`b", "d'"}
