"""Keeps secrets out of whatever is printed, logged or served."""

import re
from collections import deque

_URL_PASSWORD = re.compile(r"(://[^:/@\s]*:)\S*@")
_SETTING = re.compile(r"""(?i)((?:password|secret|passphrase)=)("[^"]*"|'[^']*'|[^\s&]+)""")
_SECRET_NAME = re.compile(r"(?i)password|secret|passphrase|key\.pem|jaas|oauthbearer\.config")
# As a printed command has it, with or without the shell's quotes.
_FILTER = re.compile(r"""--filter (?:(?:'[^']*'|"'")+|[^\s:]+:[^\s`]+)""")
# Masking a password such as "shop" wherever that word occurs would garble messages, and give it away.
_SHORTEST_MASKED = 9
_secrets: set[str] = set()
_recent_tokens: deque[str] = deque(maxlen=32)
_recent_causes: deque[str] = deque(maxlen=8)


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


def may_quote_record(cause: str) -> str:
    """Marks the cause of a record's failure as private, so that `for_status` hides it. Returns it as is."""
    if cause:
        _recent_causes.append(cause)
    return cause


def for_status(text: str) -> str:
    """Hides secrets, and causes that may quote a record: the status topic has more readers than the log."""
    for cause in sorted(_recent_causes, key=len, reverse=True):
        text = text.replace(cause, "The cause may quote a record, so only the process's log has it.")
    # A filter's constants may be values of a masked column.
    return redact(_FILTER.sub("--filter '***'", text))


def is_secret_name(name: str) -> bool:
    """Whether a Kafka property or a URL's parameter of this name holds a secret."""
    return bool(_SECRET_NAME.search(name))


def url_without_secrets(url: str) -> str:
    """A database URL that still works, once the password is given in another way."""
    address, _, query = re.sub(r"(?s)(://[^:/]*):.*@", r"\1@", url.strip()).partition("?")
    kept = "&".join(pair for pair in query.split("&") if not is_secret_name(pair.partition("=")[0]))
    return f"{address}?{kept}" if kept else address


def printable(text: str) -> str:
    """Escapes control characters, so that other people's text cannot send commands to the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]
