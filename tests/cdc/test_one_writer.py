"""A data topic belongs to one relay's name."""

import pytest

from tests.support.advice import paste
from tests.support.waiting import wait_until


@pytest.fixture
def rival(cdc, db, make_capture, name):
    for table in "ab":
        db.execute_all(f"CREATE TABLE {table} (id INT PRIMARY KEY)", f"INSERT INTO {table} VALUES (1)")
    return make_capture(db, f"{name}-rival")


@pytest.mark.slow
def test_second_name_is_refused_a_topic_until_the_first_lets_it_go(cdc, rival):
    cdc.drain()

    message = rival.refusal("--table", "b")
    assert f"{cdc.topic('b')} is written by another `relay cdc`" in message
    assert f"relay topics delete {cdc.schema_topic}" in message
    assert cdc.ops("b") == [("r", {"id": 1})]
    assert "is written by another" in cdc.relay.run("doctor", *rival.arguments()).output

    cdc.drain("--table", "a")
    rival.drain("--table", "b")
    rival.assert_equal("b")
    assert rival.schema_topic in cdc.refusal()

    paste(rival.relay, rival.refusal(), "topics delete")
    rival.drain()
    rival.assert_equal("a", "b")


@pytest.mark.slow
def test_name_that_took_a_topic_unnoticed_stops_soon(cdc, rival):
    cdc.drain("--table", "a")
    # As when both start at once, it finds no topic and so looks for no other writer.
    cdc.topics.delete(cdc.topic("a"))

    running = rival.start("--table", "a")

    wait_until(lambda: not running.running, "the relay to stop")
    assert "is written by another" in running.wait().last_words(1)
