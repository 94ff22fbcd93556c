"""Reads what a database's catalog says, in a form that is equal for a source and its mirror."""

import re

from tests.support.waiting import wait_until

_OURS = re.compile(r"^(Kept by|Mirror \w+ kept by) relay sink[^.]*(\. )?")
_OWN_TABLES = "table_schema = DATABASE() AND LEFT(table_name, 7) <> '_relay_'"


def definitions(db):
    columns = db.query(
        "SELECT table_name, column_name, column_type, collation_name, column_default, srs_id, column_comment "
        "FROM information_schema.columns JOIN information_schema.tables USING (table_schema, table_name) "
        f"WHERE {_OWN_TABLES} AND table_type = 'BASE TABLE' ORDER BY table_name, ordinal_position"
    )
    indexes = db.query(
        "SELECT table_name, index_name, column_name, expression, collation, sub_part, index_type, "
        f"is_visible, index_comment FROM information_schema.statistics WHERE {_OWN_TABLES} "
        "AND LEFT(index_name, 4) <> 'own_' ORDER BY table_name, index_name, seq_in_index"
    )
    tables = db.query(
        f"SELECT table_name, table_type, table_comment FROM information_schema.tables WHERE {_OWN_TABLES} "
        "ORDER BY table_name"
    )
    return [*columns, *((*row[:-1], _OURS.sub("", row[-1])) for row in [*indexes, *tables])]


def wait_for_definitions(mirror, *processes):
    def are_equal():
        assert all(each.running for each in processes), "A process has ended"
        return definitions(mirror.target) == definitions(mirror.source)

    try:
        wait_until(are_equal, "the source's definitions", interval=0.1)
    finally:
        assert definitions(mirror.target) == definitions(mirror.source)


def index_names(db, table):
    query = f"SELECT index_name FROM information_schema.statistics WHERE {_OWN_TABLES} AND table_name = %s"
    return set(db.column(query, [table]))


def answer_and_rows_read(db, query):
    def rows_read():
        return sum(int(count) for _, count in db.query("SHOW SESSION STATUS LIKE 'Handler_read%%'"))

    before = rows_read()
    return db.query(query), rows_read() - before
