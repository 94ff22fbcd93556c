"""Which partitions a member applies, given those that its consumer group has handed it."""

import zlib
from collections.abc import Mapping

from relay.kafka.admin import Admin
from relay.kafka.group_admin import group_members
from relay.sink.applier import Partition
from relay.sink.runtime.discovery import Topic, wanted
from relay.sink.runtime.topic_watch import TopicWatch
from relay.sink.settings import SinkSettings

Topics = Mapping[str, Topic]


def partitions_of(topics: Topics) -> set[Partition]:
    return {(name, number) for name, topic in topics.items() for number in range(topic.partitions)}


class PartitionShares:
    """For events: each member applies the partitions that it holds."""

    # Whether a member that has no share stands by.
    has_standbys = False

    def __init__(self, settings: SinkSettings) -> None:
        self._settings = settings

    def patterns(self, known: Topics) -> tuple[str, ...]:
        """What the members subscribe to."""
        return self._settings.patterns

    def tokens(self, known: Topics) -> set[Partition]:
        """The partitions that the group must hand out, so that all are applied."""
        return partitions_of(known)

    def share(self, known: Topics, held: set[Partition]) -> set[Partition]:
        return {each for each in held if wanted(each[0], self._settings)}


class TableShares(PartitionShares):
    """For --share-tables: one partition of each topic stands for all of them."""

    def share(self, known: Topics, held: set[Partition]) -> set[Partition]:
        # Not the first of each, since a group that deals partitions in turn may give those to one member.
        return partitions_of(
            {name: t for name, t in known.items() if (name, zlib.crc32(name.encode()) % t.partitions) in held}
        )


class OneWriter(PartitionShares):
    """For a mirror: whoever holds a schema topic applies everything. So a new table needs no rebalance."""

    has_standbys = True

    def __init__(self, settings: SinkSettings, admin: Admin, topics: TopicWatch) -> None:
        super().__init__(settings)
        self._admin = admin
        self._topics = topics

    def patterns(self, known: Topics) -> tuple[str, ...]:
        return tuple(sorted(self._topics.schema_topics or known)[:1])

    def tokens(self, known: Topics) -> set[Partition]:
        return {(name, 0) for name in self.patterns(known)}

    def share(self, known: Topics, held: set[Partition]) -> set[Partition]:
        tokens = self.tokens(known)
        if not tokens & held:
            return set()
        # Members of release 0.1.0 share the partitions themselves, and go on until the last is replaced.
        shares = (
            each.assignment.topic_partitions for each in group_members(self._admin, self._settings.group)
        )
        taken = {each.topic for share in shares for each in share} - {name for name, _ in tokens}
        return set() if taken & known.keys() else partitions_of(known)
