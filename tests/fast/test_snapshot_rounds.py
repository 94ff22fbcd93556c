"""How chunks are scheduled, held and merged with the stream."""

import json

import pytest

from relay.binlog.position import End
from relay.cdc.ddl.effects import apply_effect
from relay.cdc.ddl.parser import Action, Effect
from relay.cdc.generations.state import Phase
from relay.cdc.position import CapturePosition
from relay.cdc.snapshot.chunk_task import ChunkResult, KeyList, ReadDenied
from relay.cdc.snapshot.rounds import Snapshots
from relay.core.errors import Busy, Stop
from relay.formats.envelope import RecordOptions
from relay.formats.snapshot import SnapshotEncoder
from relay.kafka.records import Run
from relay.mysql.scan import Chunk
from tests.support.generations import ITEMS, ORDERS, StoreRig, schema_of

CHUNK_ROWS = 2


def key(number):
    return b'{"id":%d}' % number


class FakeServer:
    """It is both the chunk reader and the stream."""

    def __init__(self):
        self.rows = {}
        self.schemas = {}
        self.errors = {}
        self.binlog_end = self.stream_offset = 0
        self.commits_are_visible = self.has_estimates = True
        self.tasks = []

    def reached(self, end):
        return self.stream_offset >= end.offset

    def position(self):
        return {}

    def await_commits(self, position):
        return self.commits_are_visible

    def high_watermark(self):
        return End("server", "binlog.000001", self.binlog_end)

    def why_commits_are_hidden(self):
        return None

    def estimated_rows(self, table):
        return len(self.rows[table]) if self.has_estimates else 0

    def start(self, task):
        self.tasks.append(task)
        result = ChunkResult(task, self.schemas.get(task.table))
        if error := self.errors.get(task.table):
            with result.deferring_failure():
                raise error
        elif result.schema and result.schema.key and task.rows:
            ids, last_key = self._select(task)
            encoder = SnapshotEncoder(result.schema, RecordOptions("json", "cdc", frozenset()))
            cells = [b"%d" % each for each in ids for _ in result.schema.columns]
            result.receive = lambda: Chunk(encoder, cells.copy, b"\xff", len(ids), 0, last_key)
        return result

    def _select(self, task):
        if isinstance(task.rows, KeyList):
            return [each for each in self.rows[task.table] if [each] in task.rows.keys], None
        [after] = task.rows.after or [0]
        ids = [each for each in self.rows[task.table] if each > after][: task.rows.most_rows]
        return ids, ids[-1:] if len(ids) == task.rows.most_rows else None


class Rig(StoreRig):
    def __init__(self, tables, **options):
        self.server = FakeServer()
        super().__init__(**options)
        for table, ids in tables.items():
            self.server.rows[table], self.server.schemas[table] = ids, schema_of(table)
            self.store.begin(table, "it is new")

    def restart(self, cursors=None, repairs=(), **options):
        super().restart(**{"chunk_rows": CHUNK_ROWS} | options)
        server = self.server
        position = CapturePosition(cursors=cursors or {}, repairs=list(repairs))
        self.snapshots = Snapshots(server, self.settings, self.store, server, position, lambda: self.now)

    def turn(self):
        """One turn of the capture loop. Returns the table and id of each row that it publishes."""
        runs = self.snapshots.advance()
        self.snapshots.finish_round()
        self.settle()
        self.values = [json.loads(value) for run in runs for value in run.values]
        assert [key(each["after"]["id"]) for each in self.values] == [
            each for run in runs for each in run.keys
        ]
        return [(each["source"]["table"], each["after"]["id"]) for each in self.values]

    def ids(self, turns=5):
        return [number for _ in range(turns) for _, number in self.turn()]


def test_chunk_is_held_until_the_stream_reaches_its_high_watermark():
    rig = Rig({ORDERS: [1]})
    rig.server.binlog_end, rig.server.stream_offset = 50, 49
    assert (rig.ids(), len(rig.server.tasks)) == ([], 1)

    rig.server.stream_offset = 50

    assert rig.turn() == [("orders", 1)]
    assert [(each["op"], each["source"]["pos"]) for each in rig.values] == [("r", 50)]
    assert rig.store.live[ORDERS].phase is Phase.WHOLE


def test_nothing_is_read_while_a_streamed_commit_is_not_visible():
    rig = Rig({ORDERS: [1]})
    rig.server.commits_are_visible = False
    assert (rig.ids(), rig.server.tasks) == ([], [])

    rig.server.commits_are_visible = True
    assert rig.ids() == [1]


@pytest.mark.parametrize("other_changes", [0, 30_000])
def test_row_that_changed_while_its_chunk_was_held_is_left_to_the_stream(other_changes):
    rig = Rig({ORDERS: [1, 2, 3]})
    rig.turn()
    assert rig.snapshots.needs_keys

    changed = [key(1), key(3), *map(key, range(10, 10 + other_changes))]
    rig.snapshots.note([Run("cdc.shop.orders", changed, changed), Run("cdc.shop.items", [key(2)], [b""])])

    # Row 3 is read after its change, so it is not out of date.
    assert rig.ids() == [2, 3]


def test_chunk_of_a_table_that_met_ddl_is_read_again():
    rig = Rig({ORDERS: [1, 2, 3]})
    assert rig.ids(turns=2) == [1, 2]

    rig.snapshots.discard(ORDERS)
    rig.store.recheck_columns(ORDERS)
    rig.server.rows[ORDERS] = [1, 2, 4]

    assert rig.ids() == [4]


def test_new_generation_drops_the_held_chunk_and_starts_from_the_first_row():
    rig = Rig({ORDERS: [1, 2, 3]})
    assert rig.ids(turns=2) == [1, 2]

    rig.store.begin(ORDERS, "changes were skipped")

    assert rig.snapshots.cursors() == {}
    assert rig.ids() == [1, 2, 3]


def test_columns_that_changed_without_ddl_restart_the_snapshot():
    rig = Rig({ORDERS: [1, 2, 3]})
    rig.turn()
    rig.server.schemas[ORDERS] = schema_of(ORDERS, "more")

    assert rig.ids() == [1, 2, 1, 2, 3]
    assert rig.store.live[ORDERS].cause == "its columns changed"


@pytest.mark.parametrize("meets_ddl", [True, False])
def test_failure_counts_only_if_no_ddl_explains_it(meets_ddl):
    rig = Rig({ORDERS: [1]})
    rig.server.errors[ORDERS] = ValueError()
    rig.turn()
    rig.server.errors.clear()

    if meets_ddl:
        rig.snapshots.discard(ORDERS)
        assert rig.ids() == [1]
    else:
        with pytest.raises(Stop, match="do not fit its columns"):
            rig.turn()


def test_locked_table_holds_up_no_other_and_is_tried_again_after_two_seconds():
    rig = Rig({ORDERS: [1], ITEMS: [7]})
    rig.server.errors[ORDERS] = Busy("locked")
    assert (rig.ids(), list(rig.snapshots.scheduler.blocked)) == ([7], [ORDERS])

    rig.server.errors.clear()
    rig.now += 1.9
    assert rig.ids() == []
    rig.now += 0.2
    assert (rig.ids(), rig.snapshots.scheduler.blocked) == ([1], {})


def test_locked_table_that_is_dropped_is_no_longer_reported():
    rig = Rig({ORDERS: [1]})
    rig.server.errors[ORDERS] = Busy("locked")
    rig.turn()

    apply_effect(rig.store, Effect(Action.DROPPED, ORDERS), "of the DROP")

    assert (rig.ids(), rig.snapshots.scheduler.blocked) == ([], {})


def test_withheld_table_is_not_read():
    rig = Rig({ORDERS: [1], ITEMS: [7]})
    rig.snapshots.scheduler.withhold(ORDERS)

    assert (rig.ids(), list(rig.store.due)) == ([7], [ORDERS])


def test_small_tables_share_a_round():
    rig = Rig({ORDERS: [1], ITEMS: [7]})
    rig.turn()

    assert rig.turn() == [("orders", 1), ("items", 7)]


def test_tables_take_turns():
    rig = Rig({ORDERS: [1, 2, 3, 4, 5], ITEMS: [11, 12, 13, 14, 15]})

    assert rig.ids(turns=8) == [1, 2, 11, 12, 3, 4, 13, 14, 5, 15]


@pytest.mark.parametrize(("has_estimates", "small_rows"), [(True, 1), (True, 9), (False, 1)])
def test_small_table_passes_many_large_ones_while_the_position_stays_small(has_estimates, small_rows):
    large = {("shop", f"large{number}"): list(range(1, 100)) for number in range(40)}
    rig = Rig(large)
    rig.server.has_estimates = has_estimates
    published = [row for _ in range(50) for row in rig.turn()]

    rig.server.rows[ITEMS], rig.server.schemas[ITEMS] = list(range(1, small_rows + 1)), schema_of(ITEMS)
    rig.store.begin(ITEMS, "it is new")
    published += [row for _ in range(3 + 3 * small_rows) for row in rig.turn()]

    assert [name for name, each in rig.store.live.items() if each.phase is Phase.WHOLE] == [ITEMS]
    while rig.store.due:
        published += rig.turn()
        assert len(rig.snapshots.cursors()) <= (4 if has_estimates else 16)
    assert sorted(published) == sorted((name, n) for (_, name), ids in rig.server.rows.items() for n in ids)


def test_locked_tables_leave_their_room_to_others():
    tables = [("shop", f"t{number}") for number in range(5)]
    rig = Rig({table: list(range(1, 10)) for table in tables})
    rig.ids(turns=7)
    rig.server.errors = dict.fromkeys(tables[:4], Busy("locked"))

    rig.ids(turns=10)

    assert list(rig.store.due) == tables[:4]


def test_rate_holds_for_all_tables_together_and_delays_no_look_at_the_columns():
    empty = ("shop", "empty")
    rig = Rig({ORDERS: list(range(1, 999)), ITEMS: list(range(1, 999))}, snapshot_rate=20, chunk_rows=500)
    rows = 0
    for _ in range(320):
        rows += len(rig.turn())
        rig.now += 1 / 64
    assert 90 <= rows <= 100

    rig.server.schemas[empty] = schema_of(empty)
    rig.store.begin(empty, "of the CREATE", empty=True)
    rig.ids()
    assert (rig.ids(), rig.store.live[empty].phase) == ([], Phase.WHOLE)


def test_look_at_the_columns_does_not_wait_behind_a_snapshot():
    rig = Rig({ORDERS: list(range(1, 99)), ITEMS: []})
    rig.store.begin(ITEMS, "of the TRUNCATE", empty=True)

    assert rig.ids(turns=2) == [1, 2]
    assert rig.store.live[ITEMS].phase is Phase.WHOLE


def test_snapshot_resumes_after_its_last_published_chunk():
    rig = Rig({ORDERS: [1, 2, 3, 4, 5]})
    assert rig.ids(turns=2) == [1, 2]
    cursors = rig.snapshots.cursors()
    assert cursors == {"cdc.shop.orders": {"generation": 1_000_000, "after": [2], "rows": 2}}

    rig.restart(cursors)

    assert (rig.ids(), rig.snapshots.cursors()) == ([3, 4, 5], {})


def test_missing_table_ends_its_generation():
    rig = Rig({ORDERS: [1]})
    del rig.server.schemas[ORDERS]

    assert (rig.ids(), rig.stored(ORDERS, "ended")) == ([], ["dropped"])


def test_relay_that_takes_no_snapshots_needs_no_select():
    rig = Rig({ORDERS: [1]}, snapshots=False)
    rig.server.errors[ORDERS] = ReadDenied("no grant")

    assert (rig.ids(), rig.store.outstanding) == ([], 0)
