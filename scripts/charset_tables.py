"""Write relay/model/charsets.json from what a MySQL server says about its character sets.

Usage: python scripts/charset_tables.py mysql://root@127.0.0.1:3306
"""

import json
import sys
from collections.abc import Iterable, Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any

import pymysql
from sqlalchemy import make_url

from relay.model.charsets import MULTIBYTE, UNICODE

TARGET = Path(__file__).parent.parent / "relay/model/charsets.json"


def candidates(charset: str) -> Iterator[bytes]:
    """Every byte sequence that might be one character."""
    anything, high, digits = range(256), range(0x81, 0xFF), range(0x30, 0x3A)
    shapes: list[tuple[Iterable[int], ...]] = [(anything,)]
    if charset in MULTIBYTE:
        shapes.append((high, anything))
    if charset in ("ujis", "eucjpms"):
        shapes.append(([0x8F], high, high))
    if charset == "gb18030":
        shapes.append((range(0x81, 0x85), digits, high, digits))
    return (bytes(code) for shape in shapes for code in product(*shape))


def characters(connection: Any, charset: str) -> dict[bytes, str]:
    """The server's character for each code that has one."""
    found = {}
    codes = candidates(charset)
    with connection.cursor() as cursor:
        while batch := list(islice(codes, 10_000)):
            cursor.execute(
                f"SELECT code, CONVERT(CONVERT(UNHEX(code) USING {charset}) USING utf8mb4) "
                "FROM JSON_TABLE(%s, '$[*]' COLUMNS (code CHAR(8) PATH '$')) codes",
                [json.dumps([code.hex() for code in batch])],
            )
            for code, text in cursor:
                if text and len(text) == 1 and (text not in "?\ufffd" or code == "3f"):
                    found[bytes.fromhex(code)] = text
    return found


def corrections(known: dict[bytes, str], codec: str) -> dict[str, str]:
    """Where Python's codec differs, as runs of consecutive codes."""
    runs: dict[str, str] = {}
    first, following = "", -1
    for code, character in known.items():
        if code.decode(codec, "replace") != character:
            if int.from_bytes(code) != following:
                first = code.hex()
            runs[first] = runs.get(first, "") + character
            following = int.from_bytes(code) + 1
    return runs


def main(address: str) -> None:
    url = make_url(address)
    connection = pymysql.connect(**url.translate_connect_args(username="user"))
    with connection.cursor() as cursor:
        cursor.execute("SELECT character_set_name, maxlen FROM information_schema.character_sets")
        tables: dict[str, dict[str, Any]] = {name: {"width": width} for name, width in sorted(cursor)}
    for name, table in tables.items():
        if name in MULTIBYTE:
            table["corrections"] = corrections(characters(connection, name), MULTIBYTE[name][0])
        elif name not in UNICODE and name != "binary":
            known = characters(connection, name)
            table["characters"] = "".join(known.get(code, "\ufffe") for code in candidates(name))
    lines = (f"{json.dumps(name)}: {json.dumps(table)}" for name, table in tables.items())
    TARGET.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
