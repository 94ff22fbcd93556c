"""How a MySQL connection is encrypted, and how the server proves who it is."""

import ssl
from dataclasses import dataclass, field
from typing import Any

from relay.core.errors import BadInput

MODES = ("disabled", "preferred", "required", "verify-ca", "verify-identity")


@dataclass(frozen=True)
class Tls:
    # None chooses the safest mode that can work.
    mode: str | None = None
    ca: str | None = None
    capath: str | None = None
    cert: str | None = None
    key: str | None = None
    key_password: str | None = field(default=None, repr=False)
    cipher: str | None = None

    def __post_init__(self) -> None:
        if self.mode not in (None, *MODES):
            raise BadInput(f"{self.mode!r} is not a TLS mode for MySQL. Choose one of {', '.join(MODES)}.")
        if self.mode == "disabled" and (self.ca or self.capath or self.cert):
            raise BadInput("TLS for MySQL is disabled, yet a certificate is given. Remove one of the two.")
        if self.key and not self.cert:
            raise BadInput("A client key for MySQL is given without its certificate. Give both.")

    def mode_for(self, *, local: bool) -> str:
        if self.mode in ("disabled", "verify-ca", "verify-identity"):
            return self.mode
        if self.ca or self.capath:
            return "verify-identity"
        if self.cert or self.cipher:
            return "required"
        return self.mode or ("preferred" if local else "required")

    def driver_arguments(self, *, local: bool) -> dict[str, Any]:
        mode = self.mode_for(local=local)
        if mode == "disabled":
            return {"ssl_disabled": True}
        # Given a context, PyMySQL refuses a server without TLS. Given none, it tries TLS and falls back.
        return {} if mode == "preferred" else {"ssl": self.context(mode)}

    def context(self, mode: str) -> ssl.SSLContext:
        # Made for each connection, so that a renewed certificate needs no restart.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = mode == "verify-identity"
        loading = "The system's CAs"
        try:
            if mode == "required":
                context.verify_mode = ssl.CERT_NONE
            elif self.ca or self.capath:
                loading = f"The CA {self.ca or self.capath}"
                context.load_verify_locations(self.ca, self.capath)
            else:
                context.load_default_certs()
            if self.cert:
                loading = f"The client certificate {self.cert}, or its key,"
                # Without a password, OpenSSL would prompt for one.
                context.load_cert_chain(self.cert, self.key, self.key_password or "")
            if self.cipher:
                loading = f"The cipher list {self.cipher}"
                context.set_ciphers(self.cipher)
        except OSError as error:
            raise BadInput(
                f"{loading} cannot be loaded: {error.strerror or error}. "
                "Give readable PEM files, and the password of a key that has one."
            ) from None
        return context
