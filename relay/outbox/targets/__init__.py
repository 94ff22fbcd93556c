"""What `enqueue` can write through. A library is loaded only when one of its objects arrives."""

import sys
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any

from relay.outbox.refusals import InvalidTarget
from relay.outbox.targets.base import Target

# Keyed by the package and name of a base class, because `isinstance` would have to import every library.
_ADAPTERS = {
    "sqlalchemy.Session": "alchemy.SessionTarget",
    "sqlalchemy.scoped_session": "alchemy.scoped_session_target",
    "sqlalchemy.Connection": "alchemy.ConnectionTarget",
    "sqlalchemy.AsyncSession": "alchemy_async.AsyncSessionTarget",
    "sqlalchemy.async_scoped_session": "alchemy_async.scoped_session_target",
    "sqlalchemy.AsyncConnection": "alchemy_async.AsyncConnectionTarget",
    "django.BaseDatabaseWrapper": "drivers.DjangoTarget",
    "django.ConnectionProxy": "drivers.DjangoTarget",
    "pymysql.Connection": "drivers.PyMySQLTarget",
    "MySQLdb.Connection": "drivers.MySQLClientTarget",
    "sqlite3.Connection": "drivers.SQLiteTarget",
}


def enable_flush_hooks() -> None:
    """Allow `enqueue` in the flush hooks of every SQLAlchemy session. Call it at start-up."""
    from relay.outbox.targets import flush_hooks

    flush_hooks.listen()


if "sqlalchemy.orm" in sys.modules:
    enable_flush_hooks()


def adapt(target: object) -> Target:
    return _adapter_for(target.__class__)(target)  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def _adapter_for(kind: type) -> Callable[[Any], Target]:
    for base in kind.__mro__:
        if adapter := _ADAPTERS.get(f"{base.__module__.partition('.')[0]}.{base.__name__}"):
            module, name = adapter.split(".")
            found: Callable[[Any], Target] = getattr(import_module(f"{__name__}.{module}"), name)
            return found
    raise InvalidTarget(
        f"The target is of type {kind.__module__}.{kind.__name__}. Pass what holds your transaction: "
        "a SQLAlchemy session or connection, django.db.connection, "
        "or a PyMySQL, mysqlclient or sqlite3 connection."
    )
