"""A running kappadex: its sources, flows and mirror."""

import logging
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Self

from kappadex.projections.catalog.due import Share
from kappadex.projections.index import Index
from kappadex.replay.catching_up import await_built
from kappadex.schema.errors import KappadexError
from kappadex.schema.reports import Status
from kappadex.schema.settings import Settings
from kappadex.service.capturing import SourceRunner
from kappadex.service.flows import run_flows
from kappadex.service.loops import repeat, start
from kappadex.service.ownership import own
from kappadex.service.status import read_status

logger = logging.getLogger(__name__)

_OWNER_SECONDS = 10
_SWITCH_SECONDS = 0.0005
"""SQLite gives up the GIL at every row. With Python's 5 ms, a busy thread would slow a revocation a hundredfold."""


class Indexer:
    def __init__(self, index: Index) -> None:
        self.index = index
        self._sources = [SourceRunner(index, name) for name in index.settings.sources]
        self._threads: list[threading.Thread] = []
        self._closing = ExitStack()

    @classmethod
    @contextmanager
    def open(
        cls,
        settings: Settings,
        roles: Collection[str] = ("index", "mirror"),
        *,
        share: Share | None = None,
        standing: bool = False,
        wait_seconds: float = _OWNER_SECONDS,
    ) -> Iterator[Self]:
        """Leaving stops it cleanly. A `standing` one follows its sources and does the scheduled work.

        Beside the roles of `run` there is "accept", which folds the log and builds nothing.
        """
        sys.setswitchinterval(_SWITCH_SECONDS)
        needs_chroma = not {"index", "accept", "api"}.isdisjoint(roles)
        with own(settings, wait_seconds) if needs_chroma else ExitStack(), Index(settings) as index:
            indexer = cls(index)
            try:
                indexer._start(roles, share or Share(), standing)
                yield indexer
            finally:
                indexer._stop()

    def sync(self) -> None:
        """Scan the sources, and return once all that the log then holds is searchable or parked.

        A source that cannot be read stops no other, and shows in `status`.
        """
        scans = [start(source.part, partial(self._scan, source)) for source in self._sources[1:]]
        for source in self._sources[:1]:
            self._scan(source)
        for thread in scans:
            thread.join()
        self.index.scanned.set()
        self.index.pulse.beat()
        await_built(self.index, None, self.index.ends())

    def settle(self) -> None:
        """Do now what a standing process would do soon: mend or compact the collection, erase, and mirror."""
        from kappadex.replay.collections import heal
        from kappadex.replay.erasing import erase_marked

        heal(self.index, self.index.generation().number)
        erase_marked(self.index)
        self.index.mirror.flush()

    def status(self) -> Status:
        return read_status(self.index)

    def _start(self, roles: Collection[str], share: Share, standing: bool) -> None:
        index = self.index
        if not standing:
            index.ends()  # a command fails at once where `run` would wait
        if not self._sources or (standing and "capture" not in roles):
            index.scanned.set()
        if "mirror" in roles:
            self._closing.callback(self._flush_mirror)
            self._repeat("mirror", lambda: index.mirror.flush(), index.settings.index.mirror_seconds)
        if "index" in roles or "accept" in roles:
            self._repeat(
                "flows", partial(run_flows, index, share, building="index" in roles, standing=standing), 0
            )
        else:
            index.ready.set()
        if "index" in roles and not index.settings.vectors.url:
            self._closing.callback(self._sweep)
        if "capture" in roles and standing:
            unscanned = set(self._sources)
            for source in self._sources:
                self._repeat(source.part, partial(self._follow, source, unscanned), 0)

    def _repeat(self, part: str, step: Callable[[], object], pause_seconds: float) -> None:
        self._threads.append(
            start(part, partial(repeat, self.index, part, step, pause_seconds, self.index.stop))
        )

    def _scan(self, source: SourceRunner) -> None:
        try:
            source.sync()
        except Exception as error:
            self.index.report(source.part, error)

    def _follow(self, source: SourceRunner, unscanned: set[SourceRunner]) -> None:
        try:
            source.sync()
        finally:
            unscanned.discard(source)
            if not unscanned:
                self.index.scanned.set()
                self.index.pulse.beat()
        source.follow()

    def _stop(self) -> None:
        self.index.stop.set()
        self.index.pulse.beat()
        for thread in self._threads:
            thread.join()
        self._closing.close()

    def _flush_mirror(self) -> None:
        try:
            self.index.mirror.flush()
        except KappadexError as error:
            self.index.report("mirror", error)

    def _sweep(self) -> None:
        """No search is left that could need a retired row."""
        from kappadex.service.upkeep import sweep_all

        try:
            sweep_all(self.index, 0)
        except KappadexError as error:
            logger.warning("Replaced rows stay in Chroma until the next start. %s", error)
