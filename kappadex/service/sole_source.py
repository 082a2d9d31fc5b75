"""One process at a time captures a source, since two would overwrite each other's cursor."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kappadex.projections.catalog.locks import Check, try_lock
from kappadex.projections.catalog.opening import check_origin
from kappadex.projections.index import Index
from kappadex.service.capturing import SourceRunner
from kappadex.service.scopes import Scope

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


class SoleSource:
    def __init__(self, index: Index, name: str) -> None:
        self._index = index
        self._check: Check = lambda: None
        self._standing_by = False
        scope = Scope(
            index, index.stop, before_write=lambda _: self._check(), before_log=lambda: self._check()
        )
        self._runner = SourceRunner(scope, name)
        self.part = self._runner.part

    def scan(self) -> None:
        """Once, unless another process captures it. An error shows in `status`."""
        try:
            with self._turn() as mine:
                if mine:
                    self._runner.sync()
        except Exception as error:
            self._index.report(self.part, error)

    def follow(self, scanned: Callable[[], None]) -> None:
        """Until the process stops, or for a moment if another process captures it."""
        with self._turn() as mine:
            if mine:
                try:
                    self._runner.sync()
                finally:
                    scanned()
                self._runner.follow()
        self._index.stop.wait(_RETRY_SECONDS)

    @contextmanager
    def _turn(self) -> Iterator[bool]:
        index = self._index
        with try_lock(index.catalog, self.part) as check:
            if check:
                index.ends()  # a new log gets its first epoch
                check_origin(index.catalog, index.store)
                self._check = check
            elif not self._standing_by:
                logger.info("Standing by: another process captures the %s.", self.part)
            self._standing_by = not check
            yield bool(check)
