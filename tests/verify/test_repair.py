"""The command that verify prints ends the difference that it found."""

from tests.sink.pipelines import Mirror
from tests.support.advice import paste
from tests.support.database import quoted

DOCUMENT = "JSON_OBJECT('day', DATE'2024-05-01', 'total', 1.5, 'more', JSON_ARRAY(uuid, id))"


def test_pasted_command_restores_the_types_inside_json(relay, db, make_db, mysql, kafka, topics, name):
    target, table = make_db("target"), quoted("it's [a], $b")
    mirror = Mirror(relay, db, target, kafka, topics, name)
    mysql.query(f"CREATE USER {name} IDENTIFIED BY 'pw'")
    mysql.query(f"GRANT SELECT ON {db.name}.* TO {name}")
    mysql.query(f"GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP ON {target.name}.* TO {name}")
    source_url, mirror.url = (mysql.url(each.name, user=name, password="pw") for each in (db, target))
    verify = ["verify", "--source", source_url, "--target", mirror.url, "--wait", "0"]
    db.execute_all(
        f"CREATE TABLE {table} (id INT UNSIGNED PRIMARY KEY, uuid BINARY(16), doc JSON)",
        f"INSERT INTO {table} VALUES (1, x'ff', {DOCUMENT}), (2, x'fe', '[1]')",
    )
    mirror.sync()
    db.execute_all(
        f"INSERT INTO {table} VALUES (3, x'fd', {DOCUMENT})",
        f"UPDATE {table} SET doc = JSON_ARRAY(DATE'2024-05-01') WHERE id = 2",
    )
    mirror.sync()
    relay.ok(*verify)
    # As a sink that knows only the text leaves it.
    target.execute(f"UPDATE {table} SET doc = CAST(doc AS CHAR)")

    found = relay.run(*verify, "--brokers", kafka.bootstrap)
    assert (found.code, found.stdout.count("} in doc")) == (4, 3)
    paste(relay, found.stdout, "verify", code=4)
    mirror.sync()

    relay.ok(*verify)
    types = "JSON_TYPE(doc->'$.day'), JSON_TYPE(doc->'$.total'), JSON_TYPE(doc->'$.more[0]')"
    assert target.query(f"SELECT {types} FROM {table} WHERE id <> 2") == [("DATE", "DECIMAL", "BLOB")] * 2
