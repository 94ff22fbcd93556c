"""Names are folded as MySQL folds them, which is not as Python does."""

from relay.mysql.names import fold_name


def test_every_character_of_a_name_folds_as_in_mysql(db):
    every = "".join(chr(code) for code in range(1, 0x10000) if not 0xD800 <= code < 0xE000) + " ΟΔΟΣ"

    folded = db.scalar("SELECT LOWER(CONVERT(%s USING utf8mb3) COLLATE utf8mb3_general_ci)", [every])

    assert list(fold_name(every)) == list(folded)
