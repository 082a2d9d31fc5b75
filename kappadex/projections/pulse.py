"""Wakes this process's threads when the catalog moves on."""

import threading


class Pulse:
    """Read `count`, look at the catalog, then wait with that count: no beat in between is missed."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self.count = 0

    def beat(self) -> None:
        with self._condition:
            self.count += 1
            self._condition.notify_all()

    def wait(self, seen: int, timeout_seconds: float) -> None:
        """Other processes do not beat here, so the timeout is how soon their work is noticed."""
        with self._condition:
            self._condition.wait_for(lambda: self.count != seen, timeout_seconds)
