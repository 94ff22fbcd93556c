from tests.support.waiting import wait_until


def test_small_table_and_live_changes_pass_a_large_snapshot_that_is_held_to_a_rate(cdc, db):
    db.execute_all(
        "CREATE TABLE large (id INT PRIMARY KEY)",
        f"INSERT INTO large VALUES {','.join(f'({n})' for n in range(5000))}",
        "CREATE TABLE _small_new (id INT PRIMARY KEY)",
        "INSERT INTO _small_new VALUES (1), (2), (3)",
    )
    cdc.start("--snapshot-rate", "20")
    wait_until(lambda: (cdc.position() or {}).get("cursors"), "the large snapshot to begin")

    db.execute("RENAME TABLE _small_new TO small")
    cdc.wait_until_whole("small")
    db.execute("INSERT INTO small VALUES (4)")
    wait_until(lambda: len(cdc.changes("small")) == 4, "the live change")

    cdc.assert_equal("small")
    assert cdc.generation("large")["whole_at"] is None
