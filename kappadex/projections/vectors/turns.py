"""Who uses a collection next. Chroma makes queries wait for a write, so writes go in short slices."""

import math
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

SHORT_SLICE_SECONDS = 0.04
QUIET_AFTER_SECONDS = 5.0
UNUSED_AFTER_SECONDS = 600.0
READ_PATIENCE_SECONDS = 1.0


class Turns:
    """Reads run together and go first. Slices run alone, in order of arrival, and are never starved."""

    def __init__(self, long_slice_seconds: float, longest_slice_seconds: float) -> None:
        """For while searches are quiet, and for a collection that nobody searches, such as a rebuild's."""
        self._longest_slice_seconds = longest_slice_seconds
        self._long_slice_seconds = long_slice_seconds
        self._changed = threading.Condition()
        self._reads: list[float] = []  # when each arrived, waiting or running
        self._writes: deque[tuple[float, object]] = deque()
        self._writing = False
        self._written_at = self._searched_at = -math.inf

    @contextmanager
    def read(self, *, search: bool) -> Iterator[None]:
        arrived = monotonic()
        try:
            with self._changed:
                self._reads.append(arrived)
                if search:
                    self._searched_at = arrived
                # Turns only help speed, so a read does not sit out a stuck write's timeouts.
                self._changed.wait_for(
                    lambda: not self._writing and self._is_ahead(arrived), READ_PATIENCE_SECONDS
                )
            yield
        finally:
            with self._changed:
                self._reads.remove(arrived)
                self._changed.notify_all()

    @contextmanager
    def write(self) -> Iterator[float]:
        """Gives the seconds that the slice should take."""
        ticket = (monotonic(), object())
        try:
            with self._changed:
                self._writes.append(ticket)
                self._changed.wait_for(
                    lambda: self._writes[0] is ticket and not any(map(self._is_ahead, self._reads))
                )
                self._writing = True
                quiet_seconds = monotonic() - self._searched_at
            if quiet_seconds > UNUSED_AFTER_SECONDS:
                yield self._longest_slice_seconds
            else:
                yield self._long_slice_seconds if quiet_seconds > QUIET_AFTER_SECONDS else SHORT_SLICE_SECONDS
        finally:
            with self._changed:
                if self._writes[0] is ticket:
                    self._writing, self._written_at = False, monotonic()
                self._writes.remove(ticket)
                self._changed.notify_all()

    def _is_ahead(self, arrived: float) -> bool:
        """Reads overtake the next slice for about as long as a short slice holds them up."""
        if not self._writes:
            return True
        return arrived < max(self._writes[0][0], self._written_at) + SHORT_SLICE_SECONDS


class Pace:
    """Learns how much work fits into a slice. A unit is about one short row."""

    MOST = 4000  # Chroma takes 5,461 rows a call
    SLOWEST = 800.0  # a second. Below it the time goes on the call itself, and smaller slices would not help.

    def __init__(self) -> None:
        self._units_per_second = 1500.0

    def allowance(self, seconds: float) -> float:
        return min(self._units_per_second * seconds, self.MOST)

    def learn(self, units: float, seconds: float) -> None:
        # In steps, because a slice during which Chroma saves its index says little about the next.
        ratio = units / max(seconds, 1e-6) / self._units_per_second
        self._units_per_second = max(self._units_per_second * min(max(ratio, 0.7), 1.3), self.SLOWEST)
