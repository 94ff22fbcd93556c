"""How a sink consumes, and how it meets failures."""

from dataclasses import dataclass

from relay.core.backoff import Backoff
from relay.core.errors import BadInput
from relay.core.kafka_names import client_name, is_legal_topic, relay_name
from relay.model.patterns import split_patterns
from relay.sink.mirror.options import MirrorOptions

KIND = "sink"
_LONGEST_GROUP = 220


def default_group(database: str, table: str | None) -> str:
    return client_name(relay_name(None, KIND, database if table is None else f"{database}__{table}"))


@dataclass(frozen=True)
class SinkSettings:
    patterns: tuple[str, ...]
    excluded: tuple[str, ...]
    share_tables: bool
    group: str
    # A group that the user did not name is not handed on to another handler.
    group_is_default: bool
    batch_size: int
    batch_timeout: float
    instance_id: str | None
    session_timeout: float
    backoff: Backoff
    dead_letter_topic: str | None
    max_dead_letters: int
    start_over: tuple[str, ...]
    topic_templates: tuple[str, ...]
    excluded_indexes: tuple[str, ...]
    excluded_views: tuple[str, ...]
    drain: bool

    def __post_init__(self) -> None:
        if not is_legal_topic(self.group) or len(self.group) > _LONGEST_GROUP:
            raise BadInput(
                f"{self.group!r} cannot be a sink's group. "
                f"Give --group at most {_LONGEST_GROUP} letters, digits, dots, dashes and underscores."
            )
        if not is_legal_topic(self.dead_letter_topic_name):
            raise BadInput(
                f"{self.dead_letter_topic_name!r} cannot be a topic. "
                "Give --dead-letter-topic at most 249 letters, digits, dots, dashes and underscores."
            )
        if not 1 <= self.session_timeout <= 3600:
            raise BadInput("--session-timeout is out of range. Choose one from 1s to 1h.")
        if self.batch_timeout > 60:
            raise BadInput("--batch-timeout is longer than a minute. Choose a shorter one.")

    @property
    def mirror_options(self) -> MirrorOptions:
        indexes, views = split_patterns(self.excluded_indexes), split_patterns(self.excluded_views)
        for pattern in indexes:
            if "." not in pattern and pattern != "*":
                raise BadInput(
                    f"--exclude-index {pattern} names no table. Write it as TABLE.{pattern} or '*.{pattern}'."
                )
        return MirrorOptions(indexes, views, waits_for_ddl=self.drain)

    @property
    def name(self) -> str:
        return self.group.removeprefix(client_name(""))

    @property
    def dead_letter_topic_name(self) -> str:
        return self.dead_letter_topic or f"{client_name(self.name)}.dead-letters"
