"""The outbox as a source on the publishing loop."""

import glob
import hashlib
import time
from collections.abc import Generator, Iterator
from contextlib import nullcontext, suppress
from functools import partial

from relay.core.activity import Activity
from relay.core.advice import command
from relay.core.checks import enforce
from relay.core.errors import Stop
from relay.core.kafka_names import position_topic
from relay.kafka.admin import Admin
from relay.kafka.records import Rejected, Run
from relay.mysql import catalog
from relay.mysql.database import Database
from relay.mysql.session import Session
from relay.outbox.names import OUTBOX
from relay.poller import owner
from relay.poller.poller import FEW_GAPS, Poller
from relay.poller.position import OutboxPosition, clipped
from relay.poller.preflight import SeveralWriters, check_outbox, connect_to_primary
from relay.poller.pruner import Pruner
from relay.poller.routing import Router, Unroutable
from relay.poller.rows import Page, RowReader
from relay.poller.throttle import Throttle
from relay.publish.source import Batch, Position, Source

KIND = "outbox"
TEMPLATE_SETTING = "topic-template"

# Polls come quickly after an event, and slow down as the silence grows.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.0005, 0.03
_PAUSE_SHARE_OF_SILENCE = 0.1
_LONGEST_REST = 0.4
# Room for what Kafka and the compression add to an event.
_FRAMING = 64 * 1024


class OutboxSource(Source):
    kind = KIND

    def __init__(
        self, database: Database, router: Router, retention: float, activity: Activity, *, drain: bool
    ) -> None:
        self.settings = {TEMPLATE_SETTING: router.template}
        self._database = database
        self._router = router
        self._retention = retention
        self._activity = activity
        self._name = activity.name
        self._drain = drain
        self._newest_at_start = 0

    def preflight(self) -> None:
        try:
            enforce(check_outbox(self._database, self._name))
        except SeveralWriters as error:
            table = glob.escape(f"{self._database.name}.{OUTBOX}")
            capture = command(
                "cdc",
                table=table,
                outbox_table=table,
                outbox_topic_template=self._router.template,
                drain=self._drain,
            )
            raise Stop(f"{error} Run {capture}.") from None
        with connect_to_primary(self._database) as session:
            self._newest_at_start = session.value("SELECT IFNULL(MAX(id), 0) FROM outbox")

    def check(self, position: Position) -> None:
        with connect_to_primary(self._database) as session:
            owner.require_no_reset(session, self._name, OutboxPosition.decode(position))

    def open(self, position: Position | None, admin: Admin) -> Generator[Batch, None, None]:
        with connect_to_primary(self._database) as session:
            start = OutboxPosition.decode(position) if position else self._first_position(session)
            owner.require_same_outbox(session, self._name, start)
            # The claim follows the first position, so a claim without a position always means a lost one.
            yield Batch(position=start.encode())
            owner.claim(session, self._name)
            pruner = Pruner(self._database, self._retention, self._activity, start)
            with nullcontext() if self._drain else pruner.in_background():
                poller = Poller(session, start, self._activity)
                catalog.bypass_statistics_cache(session)
                throttle = Throttle(partial(catalog.counters, session, None, "outbox"))
                yield from self._follow(poller, throttle, pruner, admin)
            for _ in pruner.prune():
                yield Batch()

    def is_done(self, position: Position) -> bool:
        reached = OutboxPosition.decode(position)
        unpublished = clipped(
            [*reached.gaps, (reached.cursor + 1, self._newest_at_start)], self._newest_at_start
        )
        with connect_to_primary(self._database) as session:
            return not RowReader(session).fitting(unpublished)[0]

    def explain(self, rejected: Rejected) -> str:
        with connect_to_primary(self._database) as session:
            position = OutboxPosition.decode(self._activity.position or {})
            first = position.gaps[0][0] if position.gaps else position.cursor + 1
            # Rows with one key and payload differ in their headers, and it is the largest that cannot fit.
            rows = session.rows(
                "SELECT id, aggregate_type, IFNULL(topic, ''), size FROM outbox WHERE id >= %s"
                " AND aggregate_id = %s AND SHA2(payload, 256) <=> %s ORDER BY size DESC, id LIMIT 1000",
                [first, (rejected.key or b"").decode(), _digest(rejected.value)],
            )
        for row_id, aggregate_type, topic, size in rows:
            routed = self._router.topic(aggregate_type.encode(), topic.encode())
            if routed == rejected.topic and not position.is_published(row_id):
                widen = command("topics alter", routed, config=f"max.message.bytes={size + _FRAMING}")
                return (
                    f"With its headers it has {size} bytes. If that is too large for the topic, run {widen}. "
                    f"{_set_aside_hint(row_id)}"
                )
        return "Its row has left the outbox since. Start the relay again."

    def _first_position(self, session: Session) -> OutboxPosition:
        found = owner.require_owner(session, self._name)
        if found.has_published:
            raise Stop(
                f"{self._name} has run before, but its position in {position_topic(self._name)} is gone. "
                "Check --brokers. If the topic was deleted, choose where to go on. "
                f"{owner.choose_a_start(session)}"
            )
        return OutboxPosition(found.token)

    def _follow(self, poller: Poller, throttle: Throttle, pruner: Pruner, admin: Admin) -> Iterator[Batch]:
        yielded = poller.position
        last_event_at = time.monotonic()
        while True:
            polled_at = time.monotonic()
            poll = poller.poll()
            poll_seconds = time.monotonic() - polled_at
            # A failover may have taken the row that was the newest at the start.
            goal = min(self._newest_at_start, poller.newest_id)
            done = self._drain and poller.position.cursor >= goal and not poll.late_left_over
            if done:
                poller.retire_gaps()
            batch = Batch(self._route(poll.page, admin), more=poll.more and not done, size=poll.page.size)
            if poller.position is not yielded:
                yielded = poller.position
                batch.position = yielded.encode()
                batch.on_commit = partial(setattr, pruner, "committed", yielded)
            yield batch
            if not batch.more:
                self._activity.oldest_pending_at = None
            if done:
                return
            if poll.page.ids or poll.more:
                last_event_at = time.monotonic()
            elif len(poller.position.gaps) > FEW_GAPS:
                # Each poll looks into every gap, which must not keep the server busy all the time.
                time.sleep(min(time.monotonic() - polled_at, _LONGEST_REST))
            else:
                pause = (time.monotonic() - last_event_at) * _PAUSE_SHARE_OF_SILENCE
                time.sleep(min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE))
            if not poll.more:
                throttle.note_poll(poll_seconds, poller.position.gaps, poller.newest_id)
                while not throttle.allows_poll():
                    time.sleep(_LONGEST_PAUSE)
                    yield Batch()

    def _route(self, page: Page, admin: Admin) -> list[Run]:
        try:
            runs = self._router.runs(page.events)
        except Unroutable as error:
            raise Stop(f"{error} {_set_aside_hint(page.ids[error.index])}") from None
        # Creating them together is quicker. If that is refused, the loop finds the row to blame.
        with suppress(Stop):
            admin.ensure_all(admin.unknown(run.topic for run in runs))
        for run in runs:
            try:
                admin.ensure(run.topic)
            except Stop as error:
                routed = list(map(self._router.topic, page.events.aggregate_types, page.events.topics))
                raise Stop(f"{error} {_set_aside_hint(page.ids[routed.index(run.topic)])}") from None
        return runs


def _set_aside_hint(row_id: int) -> str:
    return (
        f"To go on without outbox row {row_id}, and keep a copy of it, run {command('set-aside', id=row_id)}."
    )


def _digest(payload: bytes | None) -> str | None:
    return None if payload is None else hashlib.sha256(payload).hexdigest()
