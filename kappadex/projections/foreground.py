"""Notices callers who are waiting for an answer, so that imports and replays leave them room."""

import math
import time

_LINGER_SECONDS = 2.0


class Foreground:
    """While it is busy, bulk work goes in small steps with pauses: all share one GIL and one catalog writer."""

    def __init__(self) -> None:
        self._busy_until = -math.inf

    def note(self, seconds: float = _LINGER_SECONDS) -> None:
        self._busy_until = max(self._busy_until, time.monotonic() + seconds)

    @property
    def busy(self) -> bool:
        return time.monotonic() < self._busy_until
