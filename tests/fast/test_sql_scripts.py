"""A file of SQL is cut into statements as the mysql client cuts it."""

import pytest

from relay.cdc.ddl.script import split_script
from relay.core.errors import BadInput


def split(text):
    return [(each.line, each.sql) for each in split_script(text, "a.sql", lambda: (False, True))]


def test_only_a_delimiter_outside_quotes_and_comments_ends_a_statement():
    text = """-- one; it's a comment
    ALTER TABLE `a;b` COMMENT 'it\\'s;
    two';; # three;
    /* four; */ /*!40101 SET x = 1 */;
    delimiter $$
    CREATE PROCEDURE p() BEGIN DO 1; END$$
    DELIMITER ;
    DROP TABLE t
    """

    assert split(text) == [
        (2, "ALTER TABLE `a;b` COMMENT 'it\\'s;\n    two'"),
        (4, "/*!40101 SET x = 1 */"),
        (6, "CREATE PROCEDURE p() BEGIN DO 1; END"),
        (8, "DROP TABLE t"),
    ]


@pytest.mark.parametrize("opening", ["'", '"', "`", "/*", "/*/"])
def test_quote_or_comment_that_would_hide_the_rest_is_refused(opening):
    with pytest.raises(BadInput, match=r"a\.sql:2: the .* is never closed"):
        split(f"DO 1;\nDO {opening};\nDROP TABLE t;")
