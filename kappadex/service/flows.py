"""Runs the two flows, and the upkeep that goes with them, whenever this process holds a lease.

Each starts afresh in every term and by itself, so a build that is slow to end holds up no delete.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from kappadex.dataflow.accept_flow import accept_flow
from kappadex.dataflow.wiring import run_flow
from kappadex.projections.accept.commit import commit
from kappadex.projections.catalog.leases import LEASE_SECONDS, Fenced, Lease, Seat, hold, release
from kappadex.projections.catalog.opening import check_origin
from kappadex.projections.index import Index
from kappadex.schema.errors import Outage
from kappadex.schema.positions import Offsets
from kappadex.service.loops import repeat, start
from kappadex.service.ownership import claim_place
from kappadex.service.scopes import Scope

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25


class Term(NamedTuple):
    lease: Lease
    ended: threading.Event


def run_flows(index: Index, seat: Seat, *, building: bool, standing: bool) -> None:
    """Until the process stops. Without `building`, only the log is accepted.

    A `standing` process also does the scheduled work.
    """
    start_offsets = index.ends()
    check_origin(index.catalog, index.store)
    index.report("flows", None)
    works: dict[str, Callable[[Term], None]] = {"accept flow": partial(_accept, index)}
    if building:
        works["build flow"] = partial(_build, index, start_offsets)
        works["upkeep"] = partial(_upkeep, index, start_offsets, standing)
    with claim_place(index.settings, seat.slot) as place:
        tenure = _Tenure(index, seat, place)
        threads = [
            start(part, partial(repeat, index, part, partial(tenure.serve, part, work), 0, index.stop))
            for part, work in works.items()
        ]
        repeat(index, "lease", tenure.keep, _LOOK_SECONDS, index.stop)
        tenure.end_term()
        for thread in threads:
            thread.join()
        with suppress(Outage), index.catalog.write() as connection:
            release(connection, tenure.holder)


class _Tenure:
    """This process's lease, from term to term."""

    def __init__(self, index: Index, seat: Seat, place: str | None) -> None:
        self.holder = f"{place or ''}/{secrets.token_hex(8)}"
        # The owner of an embedded Chroma knows that any holder is dead, and others that their place's is.
        self._dead = (place and f"{place}/") if index.settings.vectors.url else ""
        self._index = index
        self._seat = seat
        self._term: Term | None = None
        self._asked_at: float | None = None

    def keep(self) -> None:
        index, term, first = self._index, self._term, self._asked_at is None
        if time.monotonic() - (self._asked_at or -LEASE_SECONDS) < (LEASE_SECONDS / 5 if term else 0.5):
            if term is None or not index.settings.vectors.url:
                return
            with index.catalog.glance() as connection:
                if term.lease.current(connection):
                    return
        with index.catalog.write() as connection:
            lease = hold(connection, self._seat, self.holder, dead=self._dead if first else None)
        self._asked_at = time.monotonic()
        if lease is None and (first or term):
            logger.info("Standing by: another process holds the lease on indexing.")
        if lease != (term and term.lease):
            self.end_term()
            self._term = lease and Term(lease, threading.Event())
            index.pulse.whole = lease is not None and lease.share.slots == 1
            index.pulse.beat()
            if lease and (self._seat.slots > 1 or not first):
                logger.info("Indexing as process %d of those up: %s.", self._seat.slot, list(lease.members))

    def end_term(self) -> None:
        if self._term:
            self._term.ended.set()
        self._index.pulse.beat()

    def serve(self, part: str, work: Callable[[Term], None]) -> None:
        """Do the work for one term, if there is one."""
        seen, term = self._index.pulse.count, self._term
        if term is None or term.ended.is_set():
            self._index.pulse.wait(seen, _LOOK_SECONDS)
            return
        self._index.report(part, None)
        with suppress(Fenced):
            work(term)
        term.ended.wait()


def _accept(index: Index, term: Term) -> None:
    scope = Scope(index, term.ended)
    if term.lease.share.slots == 1:
        index.report("cluster", None)
        run_flow(
            partial(accept_flow, scope, term.lease.share, partial(commit, index, term.lease)),
            term.ended.is_set,
        )
    else:
        from kappadex.service.cluster import accept_together

        accept_together(scope, term.lease)


def _build(index: Index, start_offsets: Offsets, term: Term) -> None:
    from kappadex.dataflow.build_flow import build_flow

    run_flow(partial(build_flow, Scope(index, term.ended), term.lease, start_offsets), term.ended.is_set)


def _upkeep(index: Index, start_offsets: Offsets, standing: bool, term: Term) -> None:
    from kappadex.service.upkeep import start_upkeep

    if term.lease.share.slot == 0:
        scope = Scope(index, term.ended, before_write=term.lease.check)
        for thread in start_upkeep(scope, start_offsets, term.ended, standing=standing):
            thread.join()
