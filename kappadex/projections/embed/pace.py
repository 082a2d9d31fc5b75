"""Rate limits, shared by the threads of one remote embedder."""

import threading
from time import monotonic


class Pace:
    """Only a second's allowance may go at once, since servers enforce their limits by the second."""

    def __init__(self, requests_per_minute: int | None, tokens_per_minute: int | None) -> None:
        self._limits = (requests_per_minute, tokens_per_minute)
        self._paid_at = [0.0, 0.0]
        self._lock = threading.Lock()

    def take(self, tokens: int, *, urgent: bool = False) -> float:
        """Charge one request and give 0, or give the time to wait first. An urgent one never waits."""
        with self._lock:
            wait = max(self._paid_at) - 1 - monotonic()
            if wait > 0 and not urgent:
                return wait
            for index, (limit, amount) in enumerate(zip(self._limits, (1, tokens), strict=True)):
                if limit:
                    self._paid_at[index] = max(self._paid_at[index], monotonic()) + 60 * amount / limit
            return 0.0
