"""Checks of the server that every command shares."""

import re

from relay.core.errors import Stop
from relay.mysql.session import Session, quote


def require_mysql_8(session: Session, oldest: tuple[int, ...] = (8, 0)) -> None:
    version: str = session.value("SELECT VERSION()")
    if "mariadb" in version.lower():
        raise Stop(f"{session.place} is MariaDB ({version}), which is not supported. Use MySQL 8.0 or later.")
    if _numbers(version) < oldest:
        wanted = ".".join(map(str, oldest))
        raise Stop(f"{session.place} has version {version}. Upgrade it to MySQL {wanted} or later.")


def server_version(session: Session) -> tuple[int, ...]:
    return _numbers(session.value("SELECT VERSION()"))


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def current_account(session: Session) -> str:
    """As a GRANT spells it."""
    user, _, host = session.value("SELECT CURRENT_USER()").rpartition("@")
    return f"{quote(user)}@{quote(host)}"
