"""Every transition of a generation, and what the schema topic then holds."""

import re
from pathlib import Path

import pytest

import relay
from relay.cdc.generations.state import GenerationState, Phase
from tests.support.generations import ITEMS, ORDERS, StoreRig, schema_of

TOPIC = "cdc.shop.orders"


@pytest.fixture
def rig():
    return StoreRig()


@pytest.fixture
def whole(rig):
    rig.store.observe(ORDERS, schema_of(ORDERS))
    rig.store.finish_scan(ORDERS)
    rig.settle()
    return rig.store.live[ORDERS]


def test_first_message_has_the_released_fields(rig):
    rig.kafka.ends = (3, 4)
    rig.store.begin(ORDERS, "it is new", requested=True)
    rig.save()

    assert rig.messages[-1] == (
        b"table cdc.shop.orders",
        b'{"version":1,"topic":"cdc.shop.orders","database":"shop","table":"orders","number":1000000,'
        b'"format":"json","snapshot":"rows","cause":"it is new","starts":[3,4],"topic_id":"id",'
        b'"whole_at":null,"schema_ids":[],"fills":{},"excluded":[],"ended":null,"ends":null,"stale":null,'
        b'"numbered":true,"countable":true,"notes":{"unseen":true,"requested":true,"revision":1}}',
    )


def test_snapshot_is_whole_only_once_its_last_rows_have_committed(rig):
    rig.store.observe(ORDERS, schema_of(ORDERS))
    rig.store.finish_scan(ORDERS)
    on_commit = rig.save()
    rig.store.seal()
    assert (rig.store.live[ORDERS].phase, rig.store.outstanding) == (Phase.SCANNED, 1)

    rig.kafka.ends = (5, 7)
    on_commit()
    rig.settle()

    assert rig.stored(ORDERS, "starts", "whole_at", "notes") == [[0, 0], [5, 7], {"revision": 2}]
    assert (rig.store.live[ORDERS].phase, rig.store.outstanding) == (Phase.WHOLE, 0)


def test_commit_of_an_earlier_batch_does_not_seal_a_later_change(rig):
    rig.store.observe(ORDERS, schema_of(ORDERS))
    rig.store.finish_scan(ORDERS)
    first_commit = rig.save()
    rig.store.end(TOPIC, "dropped")
    second_commit = rig.save()

    first_commit()
    rig.settle()
    assert rig.stored(ORDERS, "ended", "whole_at") == [None, None]

    rig.kafka.ends = (2, 1)
    second_commit()
    rig.settle()
    assert rig.stored(ORDERS, "ended", "ends", "whole_at") == ["dropped", [2, 1], [2, 1]]


def test_next_leader_seals_what_the_last_one_left(rig):
    rig.store.observe(ORDERS, schema_of(ORDERS))
    rig.store.finish_scan(ORDERS)
    rig.save()
    rig.kafka.ends = (9, 9)

    rig.restart()
    rig.settle()

    assert rig.stored(ORDERS, "whole_at", "notes") == [[9, 9], {"revision": 2}]


def test_empty_table_is_whole_at_its_start_once_it_has_a_schema(rig):
    rig.kafka.ends = (4, 4)
    rig.store.begin(ORDERS, "TRUNCATE", empty=True)
    rig.settle()
    assert (rig.stored(ORDERS, "whole_at"), list(rig.store.due)) == ([None], [ORDERS])

    rig.kafka.ends = (8, 8)
    rig.store.observe(ORDERS, schema_of(ORDERS))
    rig.settle()
    assert (rig.stored(ORDERS, "snapshot", "whole_at"), rig.store.due) == (["empty", [4, 4]], {})


@pytest.mark.parametrize(("seconds", "step"), [(-500, 1), (0, 1), (2, 2000)])
def test_numbers_grow_whatever_the_clock_does(rig, whole, seconds, step):
    rig.now += seconds
    assert rig.store.begin(ORDERS, "again").number == whole.number + step


def test_request_outlives_its_generation_until_the_rows_are_published():
    rig = StoreRig(snapshots=False)
    assert rig.store.begin(ORDERS, "new").snapshot == "never"
    rig.store.begin(ORDERS, "asked", requested=True)
    assert rig.store.begin(ORDERS, "TRUNCATE", empty=True).snapshot == "rows"

    rig.store.observe(ORDERS, schema_of(ORDERS))
    rig.store.finish_scan(ORDERS)
    assert rig.store.begin(ORDERS, "ALTER").snapshot == "never"


def test_cancelled_snapshot_forgets_the_request(rig):
    rig.store.begin(ORDERS, "asked", requested=True)
    rig.store.cancel_snapshot(ORDERS)
    rig.store.trust_columns(ORDERS)
    rig.settle()

    assert rig.stored(ORDERS, "snapshot", "whole_at", "notes") == ["never", None, {"revision": 1}]
    assert rig.store.outstanding == 0


def test_added_columns_keep_the_generation_across_a_restart(rig, whole):
    rig.alter(ORDERS, "ADD a INT DEFAULT 7")
    rig.settle()
    rig.restart()
    rig.alter(ORDERS, "ADD b INT")
    assert list(rig.store.due) == [ORDERS]

    rig.store.observe(ORDERS, schema_of(ORDERS, "a", "b"))
    rig.settle()

    ids = [schema_of(ORDERS).id, schema_of(ORDERS, "a", "b").id]
    assert rig.stored(ORDERS, "number", "schema_ids", "fills") == [whole.number, ids, {"a": 7, "b": None}]
    assert rig.stored(ORDERS, "notes") == [{"revision": 4}]


def test_column_that_no_statement_added_begins_a_generation(rig, whole):
    found = rig.store.observe(ORDERS, schema_of(ORDERS, "a"))

    assert (found.number, found.cause) == (whole.number + 1, "its columns changed")
    assert (found.phase, found.schema_ids) == (Phase.SNAPSHOTTING, (schema_of(ORDERS, "a").id,))


def test_same_schema_again_writes_nothing(rig, whole):
    assert rig.store.observe(ORDERS, schema_of(ORDERS)) == whole
    assert not rig.store.has_changes


def test_table_stays_stale_for_its_first_reason_until_the_next_generation(rig, whole):
    rig.store.mark_stale([ORDERS, ITEMS], "first")
    rig.store.mark_stale([ORDERS], "second")
    rig.settle()
    assert (rig.stored(ORDERS, "stale"), list(rig.store.stale)) == (["first"], [ORDERS])

    assert (rig.store.begin(ORDERS, "first").stale, rig.store.stale) == (None, {})


def test_generation_whose_topic_is_gone_ends_at_its_start(rig, whole):
    rig.kafka.ends, rig.kafka.deleted = (6, 6), {TOPIC}
    rig.store.end(TOPIC, "deselected")
    rig.settle()

    assert (rig.stored(ORDERS, "ended", "ends"), rig.store.live) == (["deselected", [0, 0]], {})


def test_topic_is_claimed_again_only_after_its_generation_ended(rig, whole):
    rig.store.begin(ORDERS, "ALTER")
    rig.store.end(TOPIC, "dropped")
    rig.settle()
    assert rig.kafka.claimed == [TOPIC]

    rig.store.begin(ORDERS, "CREATE")
    rig.settle()
    assert rig.kafka.claimed == [TOPIC, TOPIC]


def test_name_in_the_middle_of_a_rename_gets_no_topic(rig):
    rig.settle()
    rig.store.begin(ORDERS, "RENAME")
    rig.store.end(TOPIC, "dropped")

    assert (rig.store.has_changes, rig.store.outstanding) == (False, 0)


def test_diagram_in_the_docs_has_exactly_the_transitions_of_the_code():
    transitions = {
        "finish_scan": lambda state: state.finish_scan(),
        "cancel_snapshot": lambda state: state.cancel_snapshot(),
        "end": lambda state: state.end("dropped"),
        "seal": lambda state: state.seal((1,)),
        "save": lambda state: state.save(1),
        "place": lambda state: state.place("id", (0,)),
        "add_schema": lambda state: state if state.schema_ids else state.add_schema(schema_of(ORDERS), {}),
        "doubt_columns": lambda state: state.doubt_columns(),
        "trust_columns": lambda state: state.trust_columns(),
        "confirm_columns": lambda state: state.confirm_columns(()),
        "mark_stale": lambda state: state.mark_stale("cascade"),
    }
    given = {"cause": "", "record_format": "json", "requested": False, "now": 1}
    states = [
        GenerationState.begin(TOPIC, ORDERS, None, snapshot=each, **given)
        for each in ("rows", "empty", "never")
    ]
    edges = {("[*]", state.phase.name, "begin") for state in states}
    seen = set()
    for state in states:
        for name, transition in transitions.items():
            try:
                after = transition(state)
            except AssertionError:
                continue
            if after.phase is not state.phase:
                edges.add((state.phase.name, after.phase.name, name))
            if (key := repr(vars(after) | {"notes": sorted(after.notes)})) not in seen:
                seen.add(key)
                states.append(after)

    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    assert set(re.findall(r"(\S+) --> ([A-Z]+): (\w+)", page)) == edges


def test_only_the_state_knows_the_notes():
    cdc = Path(relay.__file__).parent / "cdc"
    assert [path.name for path in cdc.rglob("*.py") if re.search(r"\.notes\b|notes=", path.read_text())] == [
        "state.py"
    ]
