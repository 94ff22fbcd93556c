"""What a handler or MySQL says of a record may quote it, so it stays out of the shared status topic."""

import pytest

from tests.sink.handlers import JOURNAL


@pytest.mark.parametrize(("fault", "words"), [("bug", "'total'"), ("bad", "It is refused")])
def test_cause_of_a_records_failure_is_in_the_log_but_not_in_the_status(sink, topics, name, fault, words):
    sink.send(("a", "1"))
    sink.fail("1", fault)

    assert words in sink.refusal(*JOURNAL, "--max-dead-letters", "0")

    values = [each.value or b"" for each in topics.read("relay.status")]
    reports = b"".join(each for each in values if name.encode() in each).decode()
    assert "partition 0, offset 0" in reports
    assert words not in reports
