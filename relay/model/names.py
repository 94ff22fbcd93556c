"""Compares the names of databases, tables and columns as MySQL does."""

# MySQL's case table is older than Python's, and has only the capitals in these ranges.
_CAPITALS = (
    *((0x41, 0x21E), (0x222, 0x232), (0x386, 0x3AB), (0x3DA, 0x3EE), (0x400, 0x480), (0x48C, 0x4BE)),
    *((0x4C1, 0x4C3), (0x4C7, 0x4C7), (0x4CB, 0x4CB), (0x4D0, 0x4F4), (0x4F8, 0x4F8), (0x531, 0x556)),
    *((0x1E00, 0x1E94), (0x1EA0, 0x1EF8), (0x1F08, 0x1FFC), (0x2126, 0x212B), (0x2160, 0x216F)),
    *((0x24B6, 0x24CF), (0xFF21, 0xFF3A)),
)
_LOWER = {code: chr(code).lower()[0] for first, last in _CAPITALS for code in range(first, last + 1)}


def fold_name(name: str) -> str:
    """The name in MySQL's lower case: for a column always, for a table under `lower_case_table_names`.

    `str.lower` differs: it makes two characters of İ, gives Σ a final form, and knows newer letters.
    """
    return name.translate(_LOWER)
