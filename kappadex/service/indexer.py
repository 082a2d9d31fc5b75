"""A running kappadex: its sources, flows and mirror."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Self

from kappadex.projections.backoff import Backoff
from kappadex.projections.catalog.leases import Seat
from kappadex.projections.catalog.opening import check_origin
from kappadex.projections.garbage import pace_collector
from kappadex.projections.index import Index
from kappadex.replay.catching_up import await_accepted, await_built
from kappadex.replay.source_state import flush_mirror
from kappadex.schema.errors import BadInput, KappadexError, Outage
from kappadex.schema.reports import Status
from kappadex.schema.settings import Settings
from kappadex.schema.settings.storage import SQLITE
from kappadex.service.flows import run_flows
from kappadex.service.loops import repeat, start
from kappadex.service.ownership import own
from kappadex.service.sole_source import SoleSource
from kappadex.service.status import read_status

logger = logging.getLogger(__name__)

_OWNER_SECONDS = 10
_LARGE_CHUNKS, _RESTART_SECONDS = 10_000, 6
"""Those who wait for a large index to come back go ahead of its backlog, whose long writes would hold them up."""
_SWITCH_SECONDS = 0.0005
"""SQLite gives up the GIL at every row. With Python's 5 ms, a busy thread would slow a revocation a hundredfold."""


class Indexer:
    def __init__(self, index: Index) -> None:
        self.index = index
        self._sources = [SoleSource(index, name) for name in index.settings.sources]
        self._unscanned = set(self._sources)
        self._threads: list[threading.Thread] = []
        self._closing = ExitStack()

    @classmethod
    @contextmanager
    def open(
        cls,
        settings: Settings,
        roles: Collection[str] = ("index", "mirror"),
        *,
        process: int = 0,
        standing: bool = False,
        wait_seconds: float = _OWNER_SECONDS,
    ) -> Iterator[Self]:
        """Leaving stops it cleanly. A `standing` one follows its sources and does the scheduled work.

        Beside the roles of `run` there is "accept", which folds the log and builds nothing.
        Only a standing one is a `process` among [index] processes.
        """
        sys.setswitchinterval(_SWITCH_SECONDS)
        pace_collector(rush=False)
        needs_chroma = not {"index", "accept", "api"}.isdisjoint(roles)
        seat = _seat(settings, process) if standing else Seat()
        with (
            own(settings, wait_seconds) if needs_chroma else ExitStack(),
            _await_index(settings) if standing else Index(settings) as index,
        ):
            indexer = cls(index)
            try:
                indexer._start(roles, seat, standing)
                yield indexer
            finally:
                indexer._stop()

    def sync(self) -> None:
        """Scan the sources, and return once all that the log then holds is searchable or parked.

        A source that cannot be read stops no other, and shows in `status`.
        """
        scans = [start(source.part, source.scan) for source in self._sources[1:]]
        for source in self._sources[:1]:
            source.scan()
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
        flush_mirror(self.index, last=True)

    def status(self) -> Status:
        return read_status(self.index)

    def _start(self, roles: Collection[str], seat: Seat, standing: bool) -> None:
        index = self.index
        if not standing:
            index.ends()  # a command fails at once where `run` would wait
        with suppress(Outage):  # then the parts that depend on it check, once they can
            check_origin(index.catalog, index.store)
        with suppress(Outage):
            if standing and "api" in roles and index.generation().chunks >= _LARGE_CHUNKS:
                index.foreground.note(_RESTART_SECONDS)
        if not self._sources:
            index.scanned.set()
        if "mirror" in roles:
            self._closing.callback(self._flush_mirror)
            self._repeat("mirror", partial(flush_mirror, index), index.settings.index.mirror_seconds)
        if "index" in roles or "accept" in roles:
            self._repeat(
                "flows", partial(run_flows, index, seat, building="index" in roles, standing=standing), 0
            )
        if index.settings.vectors.url and (standing or "index" in roles):
            self._threads.append(start("readiness", self._watch_collections))
        elif "index" not in roles and "accept" not in roles:
            index.ready.set()
        if "index" in roles and not index.settings.vectors.url:
            self._closing.callback(self._sweep)
        if "capture" in roles and standing:
            for source in self._sources:
                self._repeat(source.part, partial(source.follow, partial(self._note_scan, source)), 0)

    def _repeat(self, part: str, step: Callable[[], object], pause_seconds: float) -> None:
        self._threads.append(
            start(part, partial(repeat, self.index, part, step, pause_seconds, self.index.stop))
        )

    def _note_scan(self, source: SoleSource) -> None:
        self._unscanned.discard(source)
        if not self._unscanned:
            self.index.scanned.set()
            self.index.pulse.beat()

    def _watch_collections(self) -> None:
        """With a Chroma server, a process may search or build while another does the upkeep."""
        from kappadex.replay.collections import probe

        index = self.index
        while not index.ready.is_set() and not index.stop.is_set():
            try:
                self._catch_up()
                with suppress(Outage):
                    probe(index, index.generation())
                index.ready.set()
            except KappadexError as error:
                if not index.stop.wait(1):
                    logger.warning("Not answering searches yet. %s", error)
        while not index.stop.wait(2):  # the upkeep, if it is here, looks more often
            if index.suspect.is_set():
                index.suspect.clear()
                with suppress(KappadexError):
                    for generation in index.generations().values():
                        probe(index, generation)

    def _catch_up(self) -> None:
        """A delete in a log that can be read has to hold from the first answer. No log is no reason to wait."""
        try:
            ends = self.index.ends()
            check_origin(self.index.catalog, self.index.store)
        except Outage as error:
            logger.warning("Searches are answered from the catalog as it stands. %s", error)
        else:
            await_accepted(self.index, None, ends)

    def _stop(self) -> None:
        self.index.stop.set()
        self.index.pulse.beat()
        for thread in self._threads:
            thread.join()
        self._closing.close()

    def _flush_mirror(self) -> None:
        try:
            flush_mirror(self.index, last=True)
        except KappadexError as error:
            self.index.report("mirror", error)

    def _sweep(self) -> None:
        """No search is left that could need a retired row."""
        from kappadex.service.upkeep import sweep_all

        try:
            sweep_all(self.index, 0)
        except KappadexError as error:
            logger.warning("Replaced rows stay in Chroma until the next start. %s", error)


def _seat(settings: Settings, process: int) -> Seat:
    count = len(settings.index.processes) or 1
    if not 0 <= process < count:
        raise BadInput(f"There is no process {process}: [index] processes allows 0 to {count - 1}.")
    urls = {name: getattr(settings, name).url for name in ("log", "store", "catalog", "vectors")}
    embedded = [f"[{name}]" for name, url in urls.items() if not url or url.startswith(SQLITE)]
    if count > 1 and embedded:
        raise BadInput(
            f"Several processes cannot share the embedded {', '.join(embedded)}.",
            hint="Give each the url of a server, or remove [index] processes.",
        )
    return Seat(process, count)


def _await_index(settings: Settings) -> Index:
    backoff, cause = Backoff(), ""
    while True:
        try:
            return Index(settings)
        except Outage as error:
            if cause != (cause := str(error)):
                logger.warning("Waiting for the catalog. %s", cause)
            backoff.fail(error)
            time.sleep(backoff.seconds_left)
