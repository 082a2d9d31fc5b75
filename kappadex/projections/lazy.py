"""Parts that are opened on first use, once, from any thread."""

import threading
from collections.abc import Callable, Container, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Parts:
    def __init__(self) -> None:
        self._open: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def get(self, name: Hashable, opening: Callable[[], T]) -> T:
        """A part that is slow to open holds up no other."""
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._open:
                self._open[name] = opening()
            part: T = self._open[name]
            return part

    def close(self, *, keeping: Container[Hashable] = ()) -> None:
        for name in reversed(list(self._open)):
            if name not in keeping and hasattr(part := self._open.pop(name, None), "close"):
                part.close()
