"""Asks a source and its mirror the same questions. It uses none of the product's code."""

from collections import Counter, defaultdict

import pymysql

from tests.support.database import quoted

# The mirror of a table without a key has invisible columns of its own.
COLUMNS = """
    SELECT table_name, column_name, ordinal_position, column_type, collation_name, is_nullable, column_default
    FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name NOT LIKE '\\_relay\\_%'
        AND extra NOT LIKE '%INVISIBLE%'
"""
INDEXES = """
    SELECT table_name, index_name, index_type, column_name, sub_part FROM information_schema.statistics
    WHERE table_schema = DATABASE() AND table_name NOT LIKE '\\_relay\\_%' ORDER BY seq_in_index
"""
# A unique key is a plain index in a mirror, where each look-up reads one more row to see its end.
MOST_READS_FACTOR = 2
SPARE_READS = 10


def tables(db):
    return db.column(
        "SELECT table_name FROM information_schema.tables"
        " WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'"
    )


def indexes(db):
    """(table, type, parts) of each. A mirror's may have other names."""
    parts = defaultdict(list)
    for table, index, kind, *part in db.query(INDEXES):
        parts[table, index, kind].append(tuple(part))
    return {(table, kind, tuple(found)) for (table, _, kind), found in parts.items()}


def definition_faults(source, mirror):
    wanted, found = set(source.query(COLUMNS)), set(mirror.query(COLUMNS))
    return sorted(
        [f"the mirror lacks the column {column}" for column in wanted - found]
        + [f"only the mirror has the column {column}" for column in found - wanted]
        + [f"the mirror lacks the index {index}" for index in indexes(source) - indexes(mirror)]
    )


def look_ups(source):
    """For each index, a query for values that its table has."""
    escape = source.connect(binary_prefix=True).escape
    for table, kind, parts in sorted(indexes(source), key=str):
        columns = [quoted(column) for column, _ in parts]
        present = " AND ".join(f"{column} IS NOT NULL" for column in columns)
        rows = source.query(f"SELECT {', '.join(columns)} FROM {quoted(table)} WHERE {present} LIMIT 1")
        if rows and kind == "BTREE":
            values = map(escape, rows[0])
            equal = " AND ".join(map(" = ".join, zip(columns, values, strict=True)))
            yield f"SELECT * FROM {quoted(table)} WHERE {equal}"


def answer(db, query):
    """The rows, in any order, and how many rows MySQL read for them."""

    def reads():
        return sum(int(count) for _, count in db.query("SHOW SESSION STATUS LIKE 'Handler_read%'"))

    first, second = reads(), reads()
    rows = Counter(db.query(query))
    # Asking for the counters reads rows too.
    return rows, reads() - second - (second - first)


def query_faults(source, mirror, reports):
    """Runs the reports, and a look-up for each index."""
    for db in (source, mirror):
        db.query(f"ANALYZE LOCAL TABLE {', '.join(map(quoted, tables(db)))}")
    faults, total = [], Counter()
    for query in [*reports, *look_ups(source)]:
        expected, expected_reads = answer(source, query)
        assert expected, f"The source has no row for {query}"
        try:
            rows, reads = answer(mirror, query)
        except pymysql.Error as error:
            faults.append(f"{error}: {query}")
            continue
        if rows != expected:
            faults.append(f"another answer: {query}")
        if reads > MOST_READS_FACTOR * expected_reads + SPARE_READS:
            faults.append(f"{reads} rows read for the source's {expected_reads}: {query}")
        total.update(queries=1, source=expected_reads, mirror=reads)
    print(
        "{queries} queries read {source:,} rows in the source and {mirror:,} in the mirror.".format_map(total)
    )
    return faults
