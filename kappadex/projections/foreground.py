"""Notices callers who are waiting for an answer, so that imports and replays leave them room."""

import math
import time
from typing import NamedTuple

_LINGER_SECONDS = 2.0


class Stride(NamedTuple):
    """How bulk work goes on while callers wait: so many changes, events or pieces, and then a pause."""

    size: int
    pause_seconds: float


APPENDING, REPLAYING, BUILDING = Stride(16, 0.04), Stride(250, 0.1), Stride(16, 0.12)


class Foreground:
    """While it is busy, bulk work goes in small steps with pauses: all share one GIL and one catalog writer."""

    def __init__(self) -> None:
        self._busy_until = -math.inf

    def note(self, seconds: float = _LINGER_SECONDS) -> None:
        self._busy_until = max(self._busy_until, time.monotonic() + seconds)

    @property
    def busy(self) -> bool:
        return time.monotonic() < self._busy_until
