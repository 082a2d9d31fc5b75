"""When to try again."""

import random
import time
from dataclasses import dataclass

from kappadex.schema.errors import Outage

_FIRST_SECONDS = 0.2
_LONGEST_SECONDS = 5.0


@dataclass
class Backoff:
    failures: int = 0
    _retry_at: float = 0.0

    @property
    def seconds_left(self) -> float:
        return max(0.0, self._retry_at - time.monotonic())

    def fail(self, error: Exception) -> None:
        delay = min(_LONGEST_SECONDS, _FIRST_SECONDS * 2 ** min(self.failures, 10)) * random.uniform(0.75, 1)
        asked = error.retry_after_seconds if isinstance(error, Outage) else None
        self.failures += 1
        self._retry_at = time.monotonic() + max(delay, asked or 0)

    def succeed(self) -> None:
        self.failures, self._retry_at = 0, 0.0
