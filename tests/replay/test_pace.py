"""The pace, on a clock that the test moves."""

import pytest

from relay.core import shutdown
from relay.tools import pace
from relay.tools.pace import Pace


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + 0.001


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(pace, "time", clock := Clock())
    monkeypatch.setattr(shutdown, "time", clock)
    return clock


@pytest.mark.parametrize("rate", [0.5, 10, 3000, 200_000])
def test_records_go_at_the_rate(clock, rate):
    paced, sent, end = Pace(1 / rate), 0, clock.now + 20
    while clock.now < end:
        allowed = paced.allowance(5000, 0.25)
        paced.spend(allowed)
        sent += allowed

    assert sent == pytest.approx(20 * rate, rel=0.001, abs=2)


def test_quiet_time_is_not_made_up_for_in_a_burst(clock):
    paced = Pace(1.0)
    paced.spend(paced.allowance(5000, 0.25))
    clock.sleep(3600)

    paced.spend(first := paced.allowance(5000, 0.25))

    assert (first, paced.allowance(5000, 0.25)) == (1, 0)
