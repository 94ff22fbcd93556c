"""`relay ddl-cost` says beforehand what the relay then does."""

from tests.stream.support import fill

TABLE = "CREATE TABLE {} (id INT PRIMARY KEY, v VARCHAR(10))"
FREE = [
    "MODIFY v VARCHAR(500)",
    "RENAME COLUMN v TO w",
    "DROP v",
    "ADD n INT NOT NULL DEFAULT 3",
    "ADD INDEX (v), COMMENT 'a; b'",
    "MODIFY id BIGINT",
]
DEAR = [
    "MODIFY v VARCHAR(5)",
    "MODIFY v INT",
    "RENAME COLUMN id TO k",
    "ADD n DATETIME DEFAULT NOW()",
    "CONVERT TO CHARACTER SET latin1",
]


def run(cdc, *arguments, **options):
    return cdc.relay.run("ddl-cost", "--db", cdc.url, *arguments, **options)


def costs(result):
    return [
        (each["line"], cost["kind"], cost["table"] and cost["table"].partition(".")[2], cost["rows"])
        for each in result.json()["statements"]
        for cost in each["costs"]
    ]


def test_forecast_is_what_the_relay_does(cdc, db):
    alters = {f"t{number}": f"ALTER TABLE t{number} {each}" for number, each in enumerate(FREE + DEAR)}
    for table in alters:
        db.execute_all(TABLE.format(table), f"INSERT INTO {table} VALUES (1, '1'), (2, '2')")
    cdc.drain()
    before = cdc.generations()

    result = run(cdc, "--json", "-", stdin=";\n".join(alters.values()))
    db.execute_all(*alters.values())
    cdc.drain()

    after = cdc.generations()
    done = [
        "nothing" if after[table]["number"] == before[table]["number"] else "snapshot" for table in alters
    ]
    assert (
        [kind for _, kind, _, _ in costs(result)]
        == done
        == ["nothing"] * len(FREE) + ["snapshot"] * len(DEAR)
    )
    assert result.code == 4


def test_each_statement_is_judged_after_the_earlier_ones_and_none_is_run(cdc, db, tmp_path):
    db.execute_all(*map(TABLE.format, ("t", "u", "skipped")), fill(40), "ANALYZE TABLE t")
    db.execute("CREATE TABLE loose (a INT NOT NULL)")
    script = {
        "BEGIN": [("nothing", None, None)],
        "ALTER TABLE t CHANGE v w VARCHAR(50)": [("nothing", "t", None)],
        "ALTER TABLE t MODIFY w VARCHAR(20)": [("snapshot", "t", 40)],
        "ALTER TABLE t MODIFY w VARCHAR(30)": [("unknown", "t", 40)],
        "RENAME TABLE t TO renamed": [("nothing", "t", None), ("snapshot", "renamed", 40)],
        "CREATE TABLE fresh (id INT PRIMARY KEY)": [("nothing", "fresh", None)],
        "ALTER TABLE fresh MODIFY id CHAR(9)": [("nothing", "fresh", None)],
        "INSERT INTO fresh SELECT id FROM u": [("records", None, None)],
        "ALTER TABLE fresh DROP PRIMARY KEY": [("snapshot", "fresh", None)],
        "ALTER TABLE skipped MODIFY v INT": [("nothing", "skipped", None)],
        "ALTER TABLE loose ADD UNIQUE (a)": [("unknown", "loose", 0)],
        "ALTER TABLE missing ADD n INT": [("unknown", "missing", None)],
        "SET @old = @@sql_mode, sql_mode = 'ANSI'": [("nothing", None, None)],
        'ALTER TABLE "u" MODIFY "v" INT': [("nothing", "u", None)],
        "CALL migrate()": [("unknown", None, None)],
        "CREATE USER someone IDENTIFIED BY 'hunter2'": [("nothing", None, None)],
        "USE mysql": [("nothing", None, None)],
        "ALTER TABLE u DROP PRIMARY KEY": [("nothing", "u", None)],
    }
    file = tmp_path / "migration.sql"
    file.write_bytes(";\r\n".join(script).encode("utf-8-sig"))
    tables = [db.query(f"SHOW CREATE TABLE {table}") for table in db.column("SHOW TABLES")]
    options = file, "--exclude-table", "skipped", "--exclude-column", "u.v"

    found, text = costs(run(cdc, *options, "--json")), run(cdc, *options).stdout

    assert found == [(line, *cost) for line, each in enumerate(script.values(), 1) for cost in each]
    assert f"{db.name}.t: a SNAPSHOT of about 40 rows, because the column w gets a type that may" in text
    assert "hunter2" not in text
    assert [db.query(f"SHOW CREATE TABLE {table}") for table in db.column("SHOW TABLES")] == tables


def test_damaged_script_is_refused_rather_than_called_free(cdc, db):
    db.execute(TABLE.format("t"))
    first = "\nALTER TABLE t ADD INDEX (v)"

    assert run(cdc, "-e", first).code == 0
    assert "-e:3: MySQL cannot parse" in run(cdc, "-e", f"{first}\nALTER TABLE t MODIFY v INT").last_words(2)
    assert "invisible no-break space" in run(cdc, "-e", "DROP\u00a0TABLE t").last_words(2)
    assert "stdin is empty" in run(cdc, "-").last_words(2)
