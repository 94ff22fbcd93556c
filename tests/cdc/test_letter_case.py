"""Names are folded as MySQL folds them, which is not as Python does."""

from relay.model.names import fold_name


def test_every_character_of_a_name_folds_as_in_mysql(db):
    every = "".join(chr(code) for code in range(1, 0x10000) if not 0xD800 <= code < 0xE000) + " ΟΔΟΣ"

    folded = db.scalar("SELECT LOWER(CONVERT(%s USING utf8mb3) COLLATE utf8mb3_general_ci)", [every])

    assert list(fold_name(every)) == list(folded)


def test_truncate_finds_its_table_under_any_spelling(eastern):
    spellings = {"İLLER": "iller", "ΟΔΟΣ": "οδοσ", "STRAẞE": "straẞe"}
    for spelling in spellings:
        eastern.db.execute_all(
            f"CREATE TABLE {spelling} (id INT PRIMARY KEY)", f"INSERT INTO {spelling} VALUES (1)"
        )
    options = ("--table", ",".join(spellings))
    eastern.drain(*options)

    for spelling in spellings:
        eastern.db.execute(f"TRUNCATE {spelling}")
    eastern.drain(*options)

    generations = eastern.generations()
    assert {table: each["snapshot"] for table, each in generations.items()} == dict.fromkeys(
        spellings.values(), "empty"
    )


def test_excluded_column_stays_out_under_any_spelling(cdc):
    cdc.db.execute_all(
        "CREATE TABLE t (id INT PRIMARY KEY, PİN INT, ΟΔΟΣ INT)", "INSERT INTO t VALUES (1, 2, 3)"
    )

    cdc.drain("--exclude-column", "t.pin,t.οδος")

    assert cdc.ops("t") == [("r", {"id": 1})]


def test_server_writes_some_statements_in_utf8_whatever_the_client_uses(eastern):
    eastern.drain()
    with eastern.db.connect(charset="latin1").cursor() as latin1:
        latin1.execute("CREATE TEMPORARY TABLE draft (id INT PRIMARY KEY)")
        latin1.execute("CREATE TABLE café LIKE draft")
        latin1.execute("CREATE TABLE thé SELECT * FROM draft")
        # The client's own text, laid out as the server's is, in bytes that are also UTF-8.
        latin1.execute("CREATE TABLE `ã©¡` (\n  `id` int NOT NULL PRIMARY KEY\n) ENGINE=InnoDB")
    eastern.drain("--snapshot", "never")

    assert {table: each["snapshot"] for table, each in eastern.generations().items()} == dict.fromkeys(
        ["café", "thé", "ã©¡"], "empty"
    )
