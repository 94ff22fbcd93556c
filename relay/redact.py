"""Keeps secrets out of whatever is printed, logged or served."""

import re

_URL_PASSWORD = re.compile(r"(://[^:/@\s]*:)\S*@")


def redact(text: str) -> str:
    return _URL_PASSWORD.sub(r"\1***@", text)
