"""The relay stops where it would otherwise publish what an option was meant to leave out."""

import pytest

from tests.cdc.test_excluded_columns import EXCLUSION, USERS, VAULTS, published
from tests.support.advice import paste

NO_USERS = ("--exclude-table", "users")


def test_typo_in_a_pattern_for_every_table_is_refused(cdc, db):
    db.execute_all(*USERS)

    assert "*.secert matches no column" in cdc.refusal("--exclude-column", "*.secert")
    cdc.drain("--exclude-column", "*.secret", "--exclude-column", "*.to_come*")
    assert b"hunter2" not in published(cdc)


@pytest.mark.parametrize(
    ("options", "rename"),
    [
        (NO_USERS, "RENAME TABLE users TO users_old"),
        ((*EXCLUSION, "--include-column", "vaults.secret"), "RENAME TABLE vaults TO v0, users TO vaults"),
    ],
)
def test_rename_out_of_an_exclusion_stops_until_the_printed_command_is_run(cdc, db, options, rename):
    db.execute_all(*USERS, *VAULTS)
    cdc.drain(*options)
    db.execute(rename)

    message = cdc.relay.run(*cdc.arguments("--drain", *options)).stderr
    assert b"hunter2" not in published(cdc)
    paste(cdc.relay, message, "cdc")
    assert b"hunter2" not in published(cdc)


@pytest.mark.slow
def test_excluded_table_is_published_where_it_replaces_a_captured_one_or_is_named(cdc, db):
    db.execute_all(*USERS, *VAULTS)
    cdc.drain(*NO_USERS)
    db.execute_all(
        "DROP TABLE vaults", "RENAME TABLE users TO vaults", *USERS, "RENAME TABLE users TO people"
    )

    cdc.drain(*NO_USERS, "--table", "*", "--table", "people")

    cdc.assert_equal("vaults", "people")
