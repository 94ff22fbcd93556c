"""The aggregate type of an event that has no header for it, and so only its topic to show it."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from relay.core.errors import Stop
from relay.core.kafka_names import position_topic
from relay.kafka.admin import Admin
from relay.mysql.session import Session
from relay.poller.routing import DEFAULT_TEMPLATE, Router
from relay.publish.position import read_position
from relay.sink.runtime.discovery import wanted
from relay.sink.settings import SinkSettings
from relay.sink.state import stored_templates

# Of `relay outbox` and of `relay cdc`.
_TEMPLATE_SETTINGS = ("topic-template", "outbox-topic-template")


class AggregateTypes:
    def __init__(self, templates: Collection[str] = ()) -> None:
        self.routers = [Router(each) for each in {DEFAULT_TEMPLATE, *templates}]

    def of(self, topic: str) -> str | None:
        """By the template that explains most of the topic's name. None if no template leads to it."""
        found = (router.aggregate_type(topic) for router in self.routers)
        return min(filter(None, found), key=lambda kind: (len(kind), kind), default=None)


def find_templates(
    session: Session, admin: Admin, names: Collection[str], settings: SinkSettings
) -> set[str]:
    """The templates from options and earlier starts, and those of relays that publish to our topics."""
    templates = {*settings.topic_templates, *stored_templates(session, settings.group)}
    known = AggregateTypes(templates)
    if unexplained := [name for name in names if wanted(name, settings) and known.of(name) is None]:
        templates |= {
            each
            for each in _templates_of_relays(admin, names)
            if any(map(Router(each).aggregate_type, unexplained))
        }
    return templates - {DEFAULT_TEMPLATE}


def _templates_of_relays(admin: Admin, names: Collection[str]) -> Iterator[str]:
    before, _, after = position_topic("*").partition("*")
    for name in names:
        if name == position_topic(relay := name.removeprefix(before).removesuffix(after)):
            # An unrelated relay's position may be damaged, or the ACLs may hide it.
            with suppress(Stop):
                if stored := read_position(admin, relay, None):
                    yield from filter(None, map(stored.settings.get, _TEMPLATE_SETTINGS))
