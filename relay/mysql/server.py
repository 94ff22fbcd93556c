"""Checks of the server that every command shares."""

from relay.errors import Stop
from relay.mysql.session import Session, quote


def require_mysql_8(session: Session) -> None:
    version: str = session.value("SELECT VERSION()")
    if "mariadb" in version.lower():
        raise Stop(f"{session.place} is MariaDB ({version}), which is not supported. Use MySQL 8.0 or later.")
    if int(version.partition(".")[0]) < 8:
        raise Stop(f"{session.place} has version {version}. Upgrade it to MySQL 8.0 or later.")


def current_account(session: Session) -> str:
    """As a GRANT spells it."""
    user, _, host = session.value("SELECT CURRENT_USER()").rpartition("@")
    return f"{quote(user)}@{quote(host)}"
