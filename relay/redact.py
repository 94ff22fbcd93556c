"""Keeps secrets out of whatever is printed, logged or served."""

import re
from collections import deque

_URL_PASSWORD = re.compile(r"(://[^:/@\s]*:)\S*@")
_SETTING = re.compile(r"""(?i)((?:password|secret|passphrase)=)("[^"]*"|'[^']*'|[^\s&]+)""")
# Masking a password such as "shop" wherever that word occurs would garble messages, and give it away.
_SHORTEST_MASKED = 9
_secrets: set[str] = set()
_recent_tokens: deque[str] = deque(maxlen=32)


def secret(value: str, *, expires: bool = False) -> str:
    """Returns the value, and masks it from now on, in case a library or a handler repeats it."""
    if len(value) >= _SHORTEST_MASKED:
        if expires:
            _recent_tokens.append(value)
        else:
            _secrets.add(value)
    return value


def redact(text: str) -> str:
    for value in sorted([*_secrets, *_recent_tokens], key=len, reverse=True):
        text = text.replace(value, "***")
    return _SETTING.sub(r"\1***", _URL_PASSWORD.sub(r"\1***@", text))
