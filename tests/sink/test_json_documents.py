"""MySQL skips an update to a document that compares equal, such as [1.0] for [1]. A mirror must not."""

CHANGES = [
    ("'[1]'", "'[1.0]'"),
    ("'[0.0]'", "'[-0.0]'"),
    ("'[1.5]'", "JSON_ARRAY(1.5)"),
    ("JSON_ARRAY(1.50, bits)", "JSON_ARRAY(1.5, bits)"),
    ("JSON_ARRAY(CAST(1 AS UNSIGNED))", "'[1]'"),
    ("'[7]'", "'[7]'"),
    ("'[8]'", "'[9]'"),
]
STORED = "SELECT id, doc, JSON_TYPE(doc->'$[0]'), same, absent FROM t ORDER BY id"


def test_document_that_only_compares_equal_is_still_written(mirror):
    source = mirror.source

    def change(key, document):
        # By way of another value, since the source would skip it too. The sink applies only the last.
        for value in ("NULL", document):
            source.execute(f"UPDATE t SET doc = {value} WHERE id = {key}")

    source.execute("CREATE TABLE t (id INT PRIMARY KEY, bits BIT(3), doc JSON, same JSON, absent JSON)")
    for key, (old, _) in enumerate(CHANGES):
        source.execute(f"INSERT INTO t VALUES ({key}, 5, {old}, JSON_ARRAY(2.5), NULL)")
    mirror.sync()

    for key, (_, new) in enumerate(CHANGES):
        change(key, new)
    source.execute("INSERT INTO t (id) VALUES (100)")
    mirror.sync()

    assert mirror.target.query(STORED) == source.query(STORED)
