"""Watches a running index, for its gauges and the dashboard's curves."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from kappadex.projections.index import Index
from kappadex.schema.errors import KappadexError
from kappadex.schema.reports import Curves, Point, Status
from kappadex.schema.requests import Nothing
from kappadex.service.grants import Grant
from kappadex.service.loops import start
from kappadex.service.status import read_status
from kappadex.telemetry.curves import Totals, make_point, totals_of
from kappadex.telemetry.gauges import add_gauges
from kappadex.telemetry.sdk import Sdk, start_sdk

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 5
_POINT_SECONDS = 1.5
_CURVE_SECONDS = 900
_WAIT_SECONDS = 3


class _Watcher:
    """One thread reads the status, so scrapes cannot pile up, and an outage cannot hang them."""

    def __init__(self, index: Index, sdk: Sdk | None) -> None:
        self.sdk = sdk
        self.latest: tuple[float, Status | None] = time.time(), None
        self.points: deque[Point] = deque()
        self._index = index
        self._counted = time.time(), Totals()
        self._asked, self._answered = threading.Event(), threading.Event()
        self._ended = False
        self._thread = start("observing", self._watch)

    def refresh(self) -> None:
        answered = self._answered
        self._asked.set()
        answered.wait(_WAIT_SECONDS)

    def close(self) -> None:
        self._ended = True
        self._asked.set()
        self._thread.join(_WAIT_SECONDS)

    def _watch(self) -> None:
        last = False
        while not last:
            self._asked.wait(_PAUSE_SECONDS)
            self._asked.clear()
            answered, self._answered, last = self._answered, threading.Event(), self._ended
            try:
                self._read()
            except KappadexError:
                pass  # the flows report the outage, and the gauges show their age
            except Exception:
                logger.exception("Cannot read the status.")
            answered.set()

    def _read(self) -> None:
        status, now = read_status(self._index, self.latest[1]), time.time()
        self.latest = now, status
        since, before = self._counted
        if now - since >= _POINT_SECONDS:
            totals = totals_of(self.sdk.collect() if self.sdk else ())
            self.points.append(make_point(now, now - since, status, totals - before))
            self._counted = now, totals
            while self.points[0].at < now - _CURVE_SECONDS:
                self.points.popleft()


_watchers: dict[Index, _Watcher] = {}


@contextmanager
def observing(index: Index, *, standing: bool = True) -> Iterator[None]:
    """For `run`. Leaving sends the metrics and spans that are left."""
    sdk = start_sdk(standing=standing)
    if not (sdk or standing):
        yield
        return
    watcher = _watchers[index] = _Watcher(index, sdk)
    add_gauges(lambda: watcher.latest)
    try:
        yield
    finally:
        _watchers.pop(index).close()
        if sdk:
            sdk.shutdown()


def prometheus_text(index: Index) -> bytes:
    watcher = _watchers.get(index)
    if watcher is None or watcher.sdk is None:
        return b""
    watcher.refresh()
    return watcher.sdk.prometheus_text()


def curves(index: Index, grant: Grant, request: Nothing) -> Curves:
    if watcher := _watchers.get(index):
        watcher.refresh()
    return Curves(points=list(watcher.points) if watcher else [], **index.settings.freshness.model_dump())
