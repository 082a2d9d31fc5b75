"""Watches the catalog for all who wait for their writes. Each looking for itself would starve those writes."""

import threading
import time
from dataclasses import dataclass

from kappadex.projections.catalog.database import Database
from kappadex.projections.catalog.due import due_at
from kappadex.projections.catalog.generations import accepted_offsets, get_generation
from kappadex.projections.pulse import Pulse
from kappadex.schema.positions import Position


@dataclass(eq=False)
class _Waiter:
    position: Position
    called: bool = False


class Lookout:
    """It has no thread: one of the waiters does the looking."""

    def __init__(self, catalog: Database, pulse: Pulse, stop: threading.Event) -> None:
        self._catalog = catalog
        self._pulse = pulse
        self._stop = stop
        self._changed = threading.Condition()
        self._waiters: set[_Waiter] = set()
        self._newcomers = False
        self._looking: _Waiter | None = None

    def wait(self, position: Position, seconds: float) -> None:
        """Until the event there is accepted, and no entity is due as of it."""
        waiter, deadline = _Waiter(position), time.monotonic() + seconds
        try:
            with self._changed:
                self._waiters.add(waiter)
                self._newcomers = True
            self._pulse.nudge()
            with self._changed:
                self._changed.wait_for(lambda: waiter.called or self._looking is None, seconds)
                self._looking = self._looking or waiter
            while self._looking is waiter and not (waiter.called or self._stop.is_set()):
                seen, started = self._pulse.count, time.monotonic()
                if started >= deadline:
                    break
                self._look()
                if not waiter.called:
                    self._stop.wait(time.monotonic() - started)  # at most half of the time, however busy
                    self._pulse.watch(seen, deadline - time.monotonic(), lambda: self._newcomers)
        finally:
            with self._changed:
                self._waiters.remove(waiter)
                if self._looking is waiter:
                    self._looking = None
                    self._changed.notify_all()

    def _look(self) -> None:
        with self._changed:
            waiters, self._newcomers = list(self._waiters), False
        with self._catalog.glance() as connection:
            live = get_generation(connection)
            accepted = accepted_offsets(connection, live.number)
            reached = [
                each for each in waiters if each.position.offset < accepted.get(each.position.stream, 0)
            ]
            due = due_at(connection, live.tables, [each.position for each in reached])
        with self._changed:
            for each in reached:
                each.called = each.position not in due
            if any(each.called for each in waiters):
                self._changed.notify_all()
