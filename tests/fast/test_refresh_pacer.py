from relay.cdc.cascades.refresh import RefreshPacer


def test_snapshot_after_a_cascade_waits_for_a_view_that_serves_the_next_cascade():
    pacer = RefreshPacer(iter([10.0, 10.5, 11.9, 12.0]).__next__, uses_views=True)

    assert [pacer.may_start(has_stale=is_stale) for is_stale in (False, True, True, True)] == [
        False,
        False,
        False,
        True,
    ]


def test_snapshot_earns_no_rest_while_it_waits_for_a_locked_table():
    pacer = RefreshPacer(iter([0, 3600, 3602, 3602, 3619, 3620]).__next__)
    assert pacer.may_start(has_stale=True)

    pacer.note_turn(has_rows=False)
    pacer.note_turn(has_rows=True)

    assert [pacer.may_start(has_stale=True) for _ in range(3)] == [False, False, True]
