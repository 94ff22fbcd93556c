"""Which topics the mirror sinks of a database read.

They store that so that `relay wait` can tell a table that is still to come from one that is left out.
"""

from typing import NamedTuple

import orjson

from relay.core.stored import Damaged, parse, validate
from relay.model.sink_tables import SUBSCRIPTIONS
from relay.mysql.session import Session
from relay.sink import inspection
from relay.sink.runtime.discovery import matches
from relay.sink.settings import SinkSettings
from relay.sink.state import ensure_optional_table


class Subscription(NamedTuple):
    patterns: tuple[str, ...]
    excluded: tuple[str, ...]

    def covers(self, topic: str) -> bool:
        return matches(topic, self.patterns) and not matches(topic, self.excluded)


_EVERYTHING = Subscription(("*",), ())


def store_subscription(session: Session, settings: SinkSettings) -> None:
    ensure_optional_table(session, SUBSCRIPTIONS)
    topics = orjson.dumps([settings.patterns, settings.excluded]).decode()
    session.execute(f"REPLACE INTO {SUBSCRIPTIONS} VALUES (%s, %s)", [settings.group, topics])


def read_subscriptions(session: Session) -> list[Subscription]:
    """Where they are unknown, a sink may read any topic."""
    if inspection.comment(session, SUBSCRIPTIONS) is None:
        return [_EVERYTHING]
    rows = session.rows(f"SELECT topics FROM {SUBSCRIPTIONS}")
    try:
        return [validate(Subscription, parse(topics)) for (topics,) in rows] or [_EVERYTHING]
    except Damaged:
        return [_EVERYTHING]
