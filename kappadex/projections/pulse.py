"""Wakes this process's threads when the catalog moves on."""

import math
import threading
from collections.abc import Callable

_POLL_SECONDS, _BACKSTOP_SECONDS = 0.03, 0.25


class Pulse:
    """Read `count`, look at the catalog, then wait with that count: no beat in between is missed."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self.count = 0
        self.whole = False
        """Whether all accepting and building is done in this process, and so beats here."""

    def beat(self) -> None:
        with self._condition:
            self.count += 1
            self._condition.notify_all()

    def nudge(self) -> None:
        """Have the waiters ask their `also` again. The catalog has not moved."""
        with self._condition:
            self._condition.notify_all()

    def wait(self, seen: int, timeout_seconds: float, also: Callable[[], bool] = bool) -> None:
        """Other processes do not beat here, so the timeout is how soon their work is noticed."""
        with self._condition:
            self._condition.wait_for(lambda: self.count != seen or also(), timeout_seconds)

    def watch(self, seen: int, most_seconds: float = math.inf, also: Callable[[], bool] = bool) -> None:
        """Wait until the catalog may have moved, whichever process moves it."""
        self.wait(seen, min(most_seconds, _BACKSTOP_SECONDS if self.whole else _POLL_SECONDS), also)
