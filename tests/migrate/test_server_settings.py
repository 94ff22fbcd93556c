"""Settings that change how MySQL prints a table's definition change nothing here."""

import pytest
import sqlalchemy as sa

from relay import inbox
from relay.outbox import InvalidTarget
from relay.outbox.migrate import migrate


def engine_with(db, setting):
    return sa.create_engine(db.url, poolclass=sa.NullPool, connect_args={"init_command": f"SET {setting}"})


@pytest.mark.parametrize(
    "setting",
    [
        "sql_quote_show_create = OFF",
        "sql_mode = 'ANSI'",
        "sql_mode = 'NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH'",
        "show_create_table_verbosity = ON",
    ],
)
def test_migrate_creates_and_then_recognises_its_tables(db, setting):
    engine = engine_with(db, setting)

    assert [migrate(engine).action for _ in range(2)] == ["created", "unchanged"]


def test_inbox_of_a_later_release_is_refused_in_ansi_mode(db):
    db.execute(inbox.CREATE_TABLE.replace("version 1", "version 2"))

    with engine_with(db, "sql_mode = 'ANSI'").begin() as connection, pytest.raises(InvalidTarget):
        inbox.claim(connection, "billing", "1")
