import pytest

from tests.cdc.test_excluded_columns import USERS, published


@pytest.mark.parametrize("typo", ["usres", "Users"])
def test_first_start_refuses_a_misspelt_table_exclusion(cdc, db, typo):
    db.execute_all(*USERS)

    message = cdc.relay.run(*cdc.arguments("--drain", "--exclude-table", typo)).last_words(2)

    assert f"{db.name}.users" in message
    assert published(cdc) == b""


def test_exclusion_of_a_table_that_is_still_to_come_only_warns(cdc, db):
    db.execute_all(*USERS)

    result = cdc.drain("--exclude-table", "audit_log,users2*")

    assert result.stderr.count("matches no table yet") == 2
