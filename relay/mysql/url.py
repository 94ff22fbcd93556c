"""Reads a database URL. A parameter that bears on security is honoured or refused, never ignored."""

import re

from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.util import asbool

from relay.core.errors import BadInput
from relay.core.redact import secret

_FORM = "Write it as mysql://user:password@host:3306/database, and an @ in the password as %40."
_TLS_VALUES = {f"ssl_{name}": name for name in ("ca", "capath", "cert", "key", "key_password", "cipher")}
_TLS_SWITCHES = ("ssl", "ssl_disabled", "ssl_verify_cert", "ssl_verify_identity", "ssl_check_hostname")
_TLS_MODES = ("ssl_mode", "sslmode")
# An application's URL may carry these. We choose our own values, on which the promises depend.
_OURS_TO_CHOOSE = (
    *("autocommit", "binary_prefix", "charset", "client_flag", "collation", "compress", "connect_timeout"),
    *("init_command", "local_infile", "max_allowed_packet", "program_name", "read_timeout", "sql_mode"),
    *("use_pure", "use_unicode", "write_timeout"),
)
_KNOWN = {"unix_socket", *_TLS_VALUES, *_TLS_SWITCHES, *_TLS_MODES, *_OURS_TO_CHOOSE}


def parse_url(text: str) -> URL:
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise BadInput(f"The database URL cannot be read. {_FORM}") from None
    secret(url.password or "")
    if url.get_backend_name() != "mysql":
        raise BadInput(f"The database URL is for {url.get_backend_name()}, not MySQL. {_FORM}")
    # After an unescaped @, the rest of the password would be shown as the host or the database.
    if "@" in text.partition(f"@{url.host}")[2] or "@" in (url.host or ""):
        raise BadInput(f"The database URL has more than one @. {_FORM}")
    # The parser drops a parameter without a value, as an unset shell variable leaves it.
    if empty := re.search(r"(?i)[?&](ssl[\w-]*)=?(&|$)", text.strip().rpartition("@")[2]):
        raise BadInput(f"The database URL's parameter {empty[1]} is empty. Give it a value, or remove it.")
    if not url.database:
        raise BadInput(f"The database URL names no database. {_FORM}")
    if url.port is not None and not 0 < url.port < 65536:
        raise BadInput(f"The database URL has an impossible port. {_FORM}")
    return url


def parameters(url: URL) -> dict[str, str]:
    found: dict[str, str] = {}
    for given, values in url.normalized_query.items():
        name = given.lower().replace("-", "_")
        if name not in _KNOWN:
            raise BadInput(
                f"The database URL has the parameter {given}, which is not supported. "
                "Remove it; for TLS use ssl_mode, ssl_ca, ssl_cert and ssl_key."
            )
        if name in found or len(values) > 1:
            raise BadInput(f"The database URL has the parameter {given} twice. Remove one.")
        found[name] = values[0]
    return found


def tls_settings(found: dict[str, str]) -> dict[str, str]:
    """The fields of `Tls` that the parameters set."""
    settings = {field: found[name] for name, field in _TLS_VALUES.items() if name in found}
    secret(settings.get("key_password", ""))
    modes = {found[name].lower().replace("_", "-") for name in _TLS_MODES if name in found}
    on = {name: _switch(name, found[name]) for name in _TLS_SWITCHES if name in found}
    has_ca = "ca" in settings or "capath" in settings
    identity = on.get("ssl_verify_identity", on.get("ssl_check_hostname"))
    if has_ca and on.get("ssl_verify_cert") is False:
        raise BadInput("The database URL gives a CA, yet ssl_verify_cert is off. Remove one of the two.")
    if on.get("ssl_disabled") or on.get("ssl") is False:
        modes.add("disabled")
    if identity is False and (has_ca or on.get("ssl_verify_cert")):
        modes.add("verify-ca")
    elif identity or on.get("ssl_verify_cert"):
        modes.add("verify-identity")
    if on.get("ssl") and modes <= {"disabled", "preferred"}:
        modes.add("required")
    if len(modes) > 1:
        raise BadInput(f"The database URL asks for TLS to be both {' and '.join(sorted(modes))}. Choose one.")
    return settings | {"mode": modes.pop()} if modes else settings


def _switch(name: str, value: str) -> bool:
    try:
        return asbool(value)
    except ValueError:
        raise BadInput(f"The database URL's parameter {name} must be true or false.") from None
