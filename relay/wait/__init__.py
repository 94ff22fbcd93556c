"""Read your own writes: waits until a mirror has all that its source had committed."""

from collections.abc import Iterable, Mapping
from typing import Any

from relay.cdc.selection import Selection
from relay.kafka.cluster import Cluster
from relay.mysql.database import Database
from relay.wait.run import DEFAULT_TIMEOUT, MirrorBehind, wait

__all__ = ["MirrorBehind", "wait_for_mirror"]


def wait_for_mirror(
    *,
    source: str,
    target: str,
    brokers: str,
    timeout: float = DEFAULT_TIMEOUT,
    tables: str | Iterable[str] = (),
    exclude_tables: str | Iterable[str] = (),
    name: str | None = None,
    kafka: Mapping[str, Any] | None = None,
) -> None:
    """Returns once the mirror at `target` has all that `source` had committed when this was called.

    After `timeout` seconds it raises `MirrorBehind`, whose message names the cause. The other arguments are
    the options of `relay wait`, and `kafka` holds librdkafka properties. Any thread may call it.
    """
    database = Database.from_url(source)
    selection = Selection(database.name, _patterns(tables), _patterns(exclude_tables))
    wait(database, Database.from_url(target), Cluster(brokers, kafka or {}), selection, name, timeout)


def _patterns(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
