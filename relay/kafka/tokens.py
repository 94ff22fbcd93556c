"""Logs in to Kafka with OAUTHBEARER."""

import logging
import time
from collections.abc import Callable
from typing import Any

from relay.core.errors import BadInput, Retry
from relay.core.redact import secret

log = logging.getLogger(__name__)

# A token is renewed once less than this share of its life is left.
_TOKEN_RESERVE = 0.5


class Tokens:
    """OAUTHBEARER tokens from the user's function, shared by all clients of the process."""

    def __init__(self, name: str, fetch: Callable[[], Any]) -> None:
        self._name = name
        self._fetch = fetch
        self._token = ("", 0.0)
        self._renew_at = 0.0

    def current(self) -> tuple[str, float]:
        """The token, and when it expires."""
        if (now := time.time()) >= self._renew_at:
            self._token = self._renew(now)
            self._renew_at = now + (self._token[1] - now) * (1 - _TOKEN_RESERVE)
        return self._token

    def for_client(self, _config: str | None) -> tuple[str, float]:
        # An exception here would surface in whichever thread next calls the client.
        try:
            return self.current()
        except (Retry, BadInput) as error:
            log.warning("%s", error)
            # The client asks again shortly before the expiry that it is told.
            return self._token[0], time.time() + 2

    def _renew(self, now: float) -> tuple[str, float]:
        try:
            answer = self._fetch()
        except Exception as error:
            raise Retry(f"The token function {self._name} failed: {type(error).__name__}: {error}.") from None
        match answer:
            case (str(token), int(expiry) | float(expiry)) if token:
                # AWS's signer for MSK counts in milliseconds.
                seconds = expiry / 1000 if expiry > 100 * now else expiry
                if seconds > now:
                    return secret(token, expires=True), seconds
        raise BadInput(
            f"The token function {self._name} must return a token and its expiry, "
            "a future time in seconds since 1970."
        )
