"""Notices callers who are waiting for an answer, so that imports and replays leave them room."""

import math
import time

_LINGER_SECONDS = 2.0


class Foreground:
    """While it is busy, bulk work goes in small steps with pauses: all share one GIL and one catalog writer."""

    def __init__(self) -> None:
        self._noted_at = -math.inf

    def note(self) -> None:
        self._noted_at = time.monotonic()

    @property
    def busy(self) -> bool:
        return time.monotonic() - self._noted_at < _LINGER_SECONDS
