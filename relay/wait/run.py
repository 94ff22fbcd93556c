"""Waits for the relay and then for the sink, and says what held them up if the time runs out."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from relay.cdc.selection import Selection
from relay.cdc.settings import KIND
from relay.core.errors import FINDINGS_EXIT_CODE, BadInput, RelayError
from relay.core.kafka_names import relay_name
from relay.kafka.admin import Admin
from relay.kafka.cluster import Cluster
from relay.model.generation import Generation
from relay.mysql.catalog import ignores_case
from relay.mysql.database import Database
from relay.mysql.session import Session
from relay.sink.state import Published, read_mirrors
from relay.sink.subscriptions import read_subscriptions
from relay.telemetry.status import HealthLimits, ServiceStatus, assess, describe_parked
from relay.telemetry.status_store import StatusStore
from relay.wait.arrival import Arrival
from relay.wait.publication import Goal, Obstacle, Publication

DEFAULT_TIMEOUT = 30.0
# The pause between two looks is a tenth of the time waited so far, within these limits.
_SHORTEST_PAUSE = 0.01
_LONGEST_PAUSE = 0.5


class MirrorBehind(RelayError, TimeoutError):
    """The time ran out before the mirror had all that was waited for."""

    exit_code = FINDINGS_EXIT_CODE


def wait(
    source: Database,
    target: Database,
    cluster: Cluster,
    selection: Selection,
    name: str | None,
    timeout: float,
) -> None:
    """A server that does not answer raises Retry after its client's own time limit, which may be later."""
    started_at = time.monotonic()
    with source.connect() as session:
        goal = Goal.of(session)
        selection = replace(selection, ignore_case=ignores_case(session))

    def await_step(advance: Callable[[], Obstacle | None]) -> None:
        while obstacle := advance():
            waited = time.monotonic() - started_at
            if waited >= timeout:
                raise MirrorBehind(
                    f"The mirror has not caught up after {timeout:g} s. {_explain(admin, obstacle)}"
                )
            time.sleep(min(max(waited / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE, timeout - waited))

    with target.connect() as mirror, Admin(cluster) as admin:
        names = [relay_name(name, KIND, source.name)] if name else _relays_of(mirror, selection)
        subscriptions = read_subscriptions(mirror)

        def is_wanted(generation: Generation) -> bool:
            is_mirrored = any(each.covers(generation.topic) for each in subscriptions)
            return is_mirrored and selection.captures((generation.database, generation.table))

        tables: list[Published] = []
        for each in names:
            publication = Publication(admin, each, goal, is_wanted)
            await_step(publication.advance)
            tables += publication.tables.values()
        _require_matches(selection, names, tables)
        await_step(Arrival(admin, mirror, tables).advance)


def _relays_of(target: Session, selection: Selection) -> list[str]:
    """Those that feed the target with tables of this source, or else the source's default one."""
    whole_source = replace(selection, tables=("*", *selection.tables), excluded_tables=())
    found = {
        mirror.relay
        for mirror in read_mirrors(target)
        if whole_source.captures((mirror.generation.database, mirror.generation.table))
    }
    return sorted(found) or [relay_name(None, KIND, selection.database)]


def _require_matches(selection: Selection, relays: list[str], tables: Collection[Published]) -> None:
    """With a misspelt name there would be nothing to wait for, and so a false success."""
    names = [(each.generation.database, each.generation.table) for each in tables]
    for pattern in selection.tables or ("*",):
        if not any(selection.names(pattern, name) for name in names):
            raise BadInput(
                f"No table of {selection.database} that matches {pattern!r} comes to this mirror through "
                f"{' or '.join(relays)}. Correct the source, the target, the tables or the relay's name."
            )


def _explain(admin: Admin, obstacle: Obstacle) -> str:
    """Adds what the relay or the sink says of itself, where the status topic can be read."""
    with suppress(RelayError):
        for status in assess(StatusStore().read(admin), time.time(), HealthLimits()):
            if status.name == obstacle.service:
                return " ".join([obstacle.cause, *_own_account(status, obstacle.topic)])
    return obstacle.cause


def _own_account(status: ServiceStatus, topic: str) -> list[str]:
    if topic in status.parked:
        return describe_parked({topic: status.parked[topic]}, time.time())
    if status.state in ("parked", "blocked"):
        return []  # Another table's trouble is not the cause.
    state = "not running" if status.state == "finished" else status.state
    return [
        f"The status of {status.name} is: {state}.",
        *([status.problem] if status.problem else status.notices),
    ]
