import pytest

from tests.cdc.test_excluded_columns import USERS, published


@pytest.mark.parametrize(
    ("variable", "first", "option", "second"),
    [
        ("RELAY_EXCLUDE_COLUMN", "users.secret", "--exclude-column", "cards.pin"),
        ("RELAY_EXCLUDE_TABLE", "users", "--exclude-table", "cards"),
    ],
)
def test_exclusion_on_the_command_line_adds_to_its_variable(cdc, db, variable, first, option, second):
    db.execute_all(
        *USERS,
        "CREATE TABLE cards (id INT PRIMARY KEY, pin TEXT)",
        "INSERT INTO cards VALUES (1, 'four-digits')",
        "CREATE TABLE notes (id INT PRIMARY KEY, body TEXT)",
        "INSERT INTO notes VALUES (1, 'public')",
    )
    cdc.relay.env[variable] = first

    cdc.drain(option, second)

    found = published(cdc)
    assert [value for value in (b"hunter2", b"four-digits", b"public") if value in found] == [b"public"]
