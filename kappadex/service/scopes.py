"""The index as it is given to work that this process may lose the right to do."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from kappadex.projections.catalog.leases import Fenced
from kappadex.projections.index import Index
from kappadex.schema.errors import Stopped

if TYPE_CHECKING:
    from kappadex.log.event_log import EventLog


class Scope(Index):
    """Shares the index's parts, but has a `stop` of its own, and can put a check before each write."""

    def __init__(
        self,
        index: Index,
        stop: threading.Event,
        *,
        before_write: Callable[[Connection], None] | None = None,
        before_log: Callable[[], None] = lambda: None,
    ) -> None:
        vars(self).update(vars(index))
        self.stop = stop
        self.catalog = index.catalog.guarded(before_write) if before_write else index.catalog
        self._whole = index
        self._before_log = before_log

    @property
    def log(self) -> EventLog:
        self._before_log()
        return self._whole.log

    def report(self, part: str, error: Exception | None) -> None:
        """Handing work over is no trouble."""
        if not isinstance(error, Fenced | Stopped):
            self._whole.report(part, error)
