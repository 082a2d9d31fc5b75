"""The order of reads and slices, on a clock that the tests move."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from devtools.services.process import wait_until
from kappadex.projections.vectors import turns as module
from kappadex.projections.vectors.turns import SHORT_SLICE_SECONDS, Pace, Turns


class Line:
    """Callers that queue one after another, and note their names when their turn comes."""

    def __init__(self, pool):
        self.pool, self.turns, self.now, self.served = pool, Turns(0.4, 2.0), 0.0, []

    def join(self, name):
        def take():
            with self.turns.write() if name.startswith("write") else self.turns.read(search=True):
                self.served.append(name)

        before = self.length()
        self.pool.submit(take)
        wait_until(lambda: self.length() > before, f"{name} to queue")

    def length(self):
        return len(self.turns._reads) + len(self.turns._writes)


@pytest.fixture
def line(monkeypatch):
    with ThreadPoolExecutor(8) as pool:
        line = Line(pool)
        monkeypatch.setattr(module, "monotonic", lambda: line.now)
        monkeypatch.setattr(module, "READ_PATIENCE_SECONDS", 60)
        yield line


def test_waiting_queries_go_first_and_writers_take_turns(line):
    with line.turns.write():
        for name in "write 1", "write 2", "query":
            line.now += 1
            line.join(name)
    with line.turns.write():
        assert line.served == ["query", "write 1", "write 2"]


def test_a_stream_of_queries_does_not_starve_a_write(line):
    with line.turns.read(search=True):
        line.join("write")
        line.now += 1
        line.join("query")
    line.pool.shutdown()
    assert line.served == ["write", "query"]


def test_slices_are_short_only_while_searches_arrive(line):
    def slice_seconds():
        with line.turns.write() as seconds:
            return seconds

    with line.turns.read(search=False):
        pass
    assert slice_seconds() == 2.0
    with line.turns.read(search=True):
        pass
    assert slice_seconds() == SHORT_SLICE_SECONDS
    line.now += 60
    assert slice_seconds() == 0.4


@pytest.mark.parametrize("rate", [1000, 5000])
def test_the_pace_finds_the_rate_and_outlasts_one_stall(rate):
    pace = Pace()
    for _ in range(20):
        pace.learn(pace.allowance(0.4), pace.allowance(0.4) / rate)
    assert pace.allowance(0.4) == pytest.approx(0.4 * rate)
    pace.learn(pace.allowance(0.4), 60)
    assert pace.allowance(0.4) > 0.2 * rate
    assert pace.allowance(60) < 5461
