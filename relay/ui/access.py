"""Who may see the page."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Collection

from relay.core.addresses import is_loopback
from relay.core.errors import BadInput
from relay.telemetry.web import Request, Response

_SHORTEST_TOKEN = 16
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d+)?")
_COOKIE = "relay_ui"
_FOREIGN_HOST = Response(403, b"This host name is not allowed. Start `relay ui` with --allow-host NAME.\n")
_NO_TOKEN = Response(401, b"Open /?token=TOKEN\n", headers={"WWW-Authenticate": "Bearer"})


class Access:
    def __init__(self, listening_on: str, other_hosts: Collection[str], token: str | None) -> None:
        self._hosts = {host.lower() for host in (listening_on, *other_hosts)}
        # Another name means a proxy, and so other machines.
        if token is None and not all(map(is_loopback, self._hosts)):
            raise BadInput(
                "Beyond loopback the page needs a token, because it shows records. "
                "Set RELAY_UI_TOKEN or --token-file."
            )
        if token is not None and len(token) < _SHORTEST_TOKEN:
            raise BadInput(f"The page's token could be guessed. Use at least {_SHORTEST_TOKEN} characters.")
        self._digest = token and _digest(token)

    def intercept(self, request: Request) -> Response | None:
        """None if the request may go on."""
        if not self._knows_host(request.headers.get("Host", "")):
            return _FOREIGN_HOST
        if not self._digest:
            return None
        if hmac.compare_digest(_digest(request.query.get("token", "")), self._digest):
            # The redirect takes the token out of the address bar.
            cookie = f"{_COOKIE}={self._digest}; HttpOnly; SameSite=Lax"
            return Response(303, b"", headers={"Location": "./", "Set-Cookie": cookie})
        offered = re.findall(rf"\b{_COOKIE}=([0-9a-f]+)", request.headers.get("Cookie", ""))
        offered.append(_digest(request.headers.get("Authorization", "").removeprefix("Bearer ")))
        return None if any(hmac.compare_digest(each, self._digest) for each in offered) else _NO_TOKEN

    def _knows_host(self, header: str) -> bool:
        # A web site can point its own name at this machine. Its requests then carry that name.
        if (match := _HOST.fullmatch(header.lower())) is None:
            return False
        host = match[1] or match[2]
        return host in self._hosts or is_loopback(host) or (bool(self._digest) and _is_address(host))


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
