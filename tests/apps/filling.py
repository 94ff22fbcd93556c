"""Rows for schemas that come without any."""

from tests.support.database import quoted

COLUMNS = """
    SELECT c.column_name, data_type, character_maximum_length, is_nullable = 'YES', column_key = 'PRI',
        MAX(referenced_table_name)
    FROM information_schema.columns AS c LEFT JOIN information_schema.key_column_usage AS k
        USING (table_schema, table_name, column_name)
    WHERE c.table_schema = DATABASE() AND c.table_name = %s GROUP BY 1, 2, 3, 4, 5
"""
CHILDREN_OF_A_PARENT = 5


def fill(db, tables, count):
    """Up to `count` rows for each table, numbered from 1. The first fifth of a table's rows are parents."""
    numbers = f"WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count})"
    db.execute(f"SET foreign_key_checks = 0, cte_max_recursion_depth = {count}")
    for table in tables:
        values = {}
        for column, kind, length, nullable, in_key, parent in db.query(COLUMNS, [table]):
            if parent is None:
                values[column] = _value(kind, length)
            elif parent in tables and parent != table:
                values[column] = "n" if in_key else f"CEIL(n / {CHILDREN_OF_A_PARENT})"
            else:
                assert nullable, f"{table} needs rows in {parent}"
        # IGNORE drops the rows that a unique key of a narrow type has no room for.
        db.execute(
            f"INSERT IGNORE INTO {quoted(table)} ({', '.join(map(quoted, values))})"
            f" {numbers} SELECT {', '.join(values.values())} FROM s"
        )
    db.execute("SET foreign_key_checks = 1")


def _value(kind, length):
    if kind in ("tinyint", "enum"):
        return "n % 2" if kind == "tinyint" else "1 + n % 2"
    if kind in ("date", "datetime", "timestamp"):
        return "TIMESTAMP '2024-01-01 00:00:00' + INTERVAL n HOUR"
    if length:
        return f"LEFT(CONCAT(n, ELT(1 + n % 3, ' Zürich', ' zurich', ' GENEVA')), {length})"
    return "n"
