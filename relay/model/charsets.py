"""MySQL's character sets, character for character.

Python lacks some of them and disagrees with MySQL about others, so charsets.json holds the
server's own tables. scripts/charset_tables.py writes it.
"""

import codecs
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import orjson

UNICODE = {
    "utf8mb3": "utf-8",
    "utf8mb4": "utf-8",
    "ucs2": "utf-16-be",
    "utf16": "utf-16-be",
    "utf16le": "utf-16-le",
    "utf32": "utf-32-be",
}
_DOUBLE = rb"[\x81-\xfe].|."
_SHIFT_JIS = rb"[\x81-\x9f\xe0-\xfc].|."
_EUC_JP = rb"\x8f..|[\x8e\xa1-\xfe].|."
# The nearest Python codec, and the pattern of one character.
MULTIBYTE = {
    "big5": ("big5", _DOUBLE),
    "cp932": ("cp932", _SHIFT_JIS),
    "eucjpms": ("euc_jp", _EUC_JP),
    "euckr": ("cp949", _DOUBLE),
    "gb18030": ("gb18030", rb"[\x81-\xfe][0-9]..|" + _DOUBLE),
    "gb2312": ("gb2312", _DOUBLE),
    "gbk": ("gbk", _DOUBLE),
    "sjis": ("shift_jis", _SHIFT_JIS),
    "ujis": ("euc_jp", _EUC_JP),
}


@dataclass(frozen=True, slots=True)
class Charset:
    width: int
    """The most bytes that one character takes."""
    decode: Callable[[bytes], str]
    """Never fails: what has no character becomes U+FFFD."""
    encode: Callable[[str], bytes]
    """Raises UnicodeEncodeError for a character that the set lacks."""


@cache
def _tables() -> dict[str, dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = orjson.loads((files(__package__) / "charsets.json").read_bytes())
    return tables


@cache
def charset(name: str) -> Charset:
    table = _tables()[name]
    if name in MULTIBYTE:
        return _multibyte(table, *MULTIBYTE[name])
    if "characters" in table:
        return _single_byte(table["characters"])
    # The labels of a binary ENUM are read as UTF-8.
    codec = UNICODE.get(name, "utf-8")
    return Charset(table["width"], lambda raw: raw.decode(codec, "replace"), lambda text: text.encode(codec))


def _single_byte(characters: str) -> Charset:
    # Of two codes for one character, the lower wins.
    codes = {ord(characters[code]): code for code in reversed(range(256))}
    return Charset(
        1,
        lambda raw: codecs.charmap_decode(raw, "replace", characters)[0],
        lambda text: codecs.charmap_encode(text, "strict", codes)[0],
    )


def _multibyte(table: dict[str, Any], codec: str, one_character: bytes) -> Charset:
    split = re.compile(one_character, re.DOTALL).findall
    corrected = {
        (int(first, 16) + step).to_bytes(len(first) // 2): character
        for first, run in table["corrections"].items()
        for step, character in enumerate(run)
    }

    def by_character(raw: bytes) -> str:
        return "".join(corrected.get(code) or code.decode(codec, "replace") for code in split(raw))

    codes = {c: code for code, c in corrected.items() if by_character(c.encode(codec, "ignore")) != c}
    is_misread = _finder(code.decode(codec, "replace")[0] for code in corrected)
    is_miswritten = _finder(codes)
    python = codecs.lookup(codec)

    def decode(raw: bytes) -> str:
        text = python.decode(raw, "replace")[0]
        return by_character(raw) if corrected and is_misread(text) else text

    def encode(text: str) -> bytes:
        if codes and is_miswritten(text):
            return b"".join(codes.get(character) or character.encode(codec) for character in text)
        return python.encode(text)[0]

    return Charset(table["width"], decode, encode)


def _finder(characters: Iterable[str]) -> Callable[[str], object]:
    listed = re.escape("".join(set(characters)))
    return re.compile(f"[{listed}]" if listed else "(?!)").search
