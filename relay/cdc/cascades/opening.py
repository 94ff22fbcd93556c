"""Sets up a capture task's cascades, from what an earlier leader and this process's read views have left."""

import time
from collections.abc import Generator
from contextlib import suppress

from relay.binlog.position import StreamPosition
from relay.cdc.capture_filter import CaptureFilter
from relay.cdc.cascades.foreign_keys import read_keys
from relay.cdc.cascades.records import LONGEST_TURN, CascadeRecords
from relay.cdc.cascades.replay import Replay
from relay.cdc.cascades.resolver import Resolver
from relay.cdc.cascades.stored_keys import StoredKeys
from relay.cdc.cascades.views import ReadViews, end_place, place_of
from relay.cdc.generations.store import GenerationStore
from relay.cdc.position import CapturePosition
from relay.cdc.settings import CaptureSettings
from relay.core.errors import RelayError
from relay.model.generation import SchemaTopic
from relay.mysql.database import Database
from relay.mysql.session import Session
from relay.publish.source import Batch


def open_cascades(
    database: Database,
    session: Session,
    settings: CaptureSettings,
    tables: CaptureFilter,
    store: GenerationStore,
    views: ReadViews,
    schema_topic: SchemaTopic,
    position: CapturePosition,
) -> Generator[Batch, None, CascadeRecords]:
    """It yields empty batches while it reads the binlog between the views and the position."""
    assert position.stream is not None
    start, keys = StreamPosition.from_json(position.stream), tables.foreign_keys
    stored_keys = StoredKeys(schema_topic, keys)
    if settings.follows_cascades:
        stored_keys.recall(position.foreign_keys)
    resolver = Resolver(session, settings, tables, store.exclusions, views)
    records = CascadeRecords(resolver, settings, store, stored_keys, position.cascade)
    is_same_server = start.server == resolver.server
    # After a failover or a reset of the binlog, the stream never comes to the same event.
    if position.cascade and not (is_same_server and position.cascade["place"] < end_place(session)):
        records.abandon()

    # Only a view can show which keys were in force before the catalog was read.
    known_from, replay_from = keys.loaded_at, None
    with views.borrowed(start.server, place_of(start.file, start.offset), oldest=True) as view:
        if view and is_same_server:
            with suppress(RelayError):
                for name in keys.recall(read_keys(view.session, settings.selection)):
                    resolver.history.note_gap(name, keys.loaded_at)
                known_from, replay_from = view.low, view.start
    resolver.history.note_gap(None, known_from)
    if replay_from and (start.partial or known_from < place_of(start.file, start.offset)):
        next_batch = time.monotonic() + LONGEST_TURN
        for _ in Replay(resolver, tables, settings.selection, start).run(database, replay_from):
            if time.monotonic() > next_batch:
                yield Batch()
                next_batch = time.monotonic() + LONGEST_TURN
    return records
