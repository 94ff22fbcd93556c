"""Works out a replay's name and offsets from what the clusters hold."""

import hashlib
import logging
from dataclasses import replace

import orjson

from relay.core.errors import Stop
from relay.core.kafka_names import check_topic_name, relay_name
from relay.kafka.admin import Admin
from relay.kafka.group_admin import committed_offsets, offset_notes, require_unused
from relay.kafka.offsets import Offsets, Partitions, choose_partitions, require_topic
from relay.kafka.topic_ids import topic_id
from relay.tools.replay.job import Job
from relay.tools.replay.progress import Progress, distance

log = logging.getLogger(__name__)

KIND = "replay"
_TOPIC_IN_NAME = 60
_SIGNED = "a replay to the topic "


class Plan:
    def __init__(self, job: Job, name: str | None) -> None:
        check_topic_name(job.from_topic)
        check_topic_name(job.to_topic)
        # Cluster ids, not addresses: one cluster has many spellings, and one address may serve a new cluster.
        source_id = job.source.reach().cluster_id
        target_id = source_id if job.target is job.source else job.target.reach().cluster_id
        self.onto_itself = (source_id, job.from_topic) == (target_id, job.to_topic)
        if self.onto_itself and job.follow:
            log.warning("Source and target are one topic, so only what exists now is copied.")
            job = replace(job, follow=False)
        self.job = job
        # Stored with a group's offsets, to show whose they are.
        self.signature = f"{_SIGNED}{job.to_topic} of the cluster {target_id}"
        chosen = {key: value for key, value in vars(job.selection).items() if value is not None}
        described = orjson.dumps(
            [source_id, job.from_topic, job.to_topic, chosen], option=orjson.OPT_SORT_KEYS
        )
        self.identity = hashlib.sha256(described).hexdigest()[:12]
        self.name = relay_name(name or f"{KIND}-{job.from_topic[:_TOPIC_IN_NAME]}-{self.identity}", KIND, "")
        self._source = Admin(job.source)
        self.look_at_source()

    def look_at_source(self) -> Partitions:
        """Sets `topic_id` and `source_partitions`."""
        admin = self._source
        admin.renew()
        description = require_topic(admin, self.job.from_topic)
        self.topic_id = topic_id(description)
        self.source_partitions = len(description.partitions)
        return Partitions(
            admin, self.job.from_topic, choose_partitions(description, self.job.selection.partition)
        )

    def begin(self, earlier: Progress | None = None) -> Progress:
        """`earlier` is the run that this one repeats."""
        partitions = self.look_at_source()
        if earlier and (earlier.identity, earlier.topic_id) != (self.identity, self.topic_id):
            earlier = None
        starts = self._starts(partitions, earlier)
        return Progress(self.identity, self.topic_id, starts, starts, self._ends(partitions))

    def check_range(self) -> None:
        selection = self.job.selection
        if selection.start_offset is not None:
            self.look_at_source().at_offset(selection.start_offset)
        if selection.end_offset is not None:
            self.look_at_source().only()

    def check_group(self, *, first_run: bool) -> None:
        """Moving someone else's offsets would make them miss records, and starting at them would make us."""
        selection = self.job.selection
        if (group := selection.group) is None:
            return
        require_unused(self._source, group, "Stop them first, or give the replay a group of its own.")
        if not first_run or selection.start_time or selection.start_offset is not None:
            return
        for note in offset_notes(self._source, group, self.job.from_topic):
            if note.startswith(_SIGNED) and note != self.signature:
                raise Stop(
                    f"The group {group} has been moved by {note}, so this one would miss what that has read. "
                    "Give it a group of its own, with kafka.group.id in a file or with --group."
                )

    def check(self, progress: Progress) -> None:
        if progress.identity != self.identity:
            raise Stop(
                f"The name {self.name} belongs to a replay with another source, target or range. "
                "Choose another --name, or take it over with --restart."
            )
        if progress.topic_id != self.topic_id:
            raise Stop(
                f"The topic {self.job.from_topic} was deleted and created again since this replay began. "
                "Add --restart to copy the new one."
            )

    def check_target(self, progress: Progress, admin: Admin) -> None:
        found = admin.describe(self.job.to_topic)
        if progress.copied and (found is None or topic_id(found) != progress.target_id):
            raise Stop(
                f"The topic {self.job.to_topic} was deleted since this replay wrote to it. "
                "Add --restart to copy everything again."
            )

    def is_finished(self, progress: Progress) -> bool:
        if progress.copied == self.job.selection.count:
            return True
        return not self.job.follow and not distance(progress.offsets, progress.ends)

    def at_most(self, progress: Progress, ends: Offsets) -> int:
        """The records that are still to be copied."""
        left, count = distance(progress.offsets, ends), self.job.selection.count
        return left if count is None else min(left, count - progress.copied)

    def _starts(self, partitions: Partitions, earlier: Progress | None) -> Offsets:
        selection = self.job.selection
        if selection.start_offset is not None:
            return partitions.at_offset(selection.start_offset)
        if selection.start_time:
            return partitions.at_time(selection.start_time)
        first, end = partitions.first(), partitions.end()
        if selection.group is None:
            return first
        # The earlier run has moved the group to its own end, from where there would be nothing to repeat.
        by_topic = (
            {partitions.topic: earlier.starts}
            if earlier
            else committed_offsets(partitions.admin, selection.group)
        )
        wanted = by_topic.get(partitions.topic, {})
        starts = first | {
            each: wanted[each] for each in first if first[each] <= wanted.get(each, -1) <= end[each]
        }
        if starts != first:
            log.info(
                "The group %s has read %d offsets of %s already, and the replay starts after them. "
                "Choose another group to copy those too.",
                selection.group,
                distance(first, starts),
                partitions.topic,
            )
        return starts

    def _ends(self, partitions: Partitions) -> Offsets:
        # Not the settled end: committed records may lie behind a transaction that is still open.
        # Nor the first offset past an end time: records with earlier timestamps may follow it.
        ends, end_offset = partitions.end(), self.job.selection.end_offset
        if end_offset is None:
            return ends
        partition = partitions.only()
        return {partition: min(ends[partition], end_offset)}
