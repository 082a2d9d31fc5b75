"""Runs the two flows, and the upkeep that goes with them, for as long as this process holds its lease."""

import itertools
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from bytewax.dataflow import Dataflow
from bytewax.run import cli_main

from kappadex.dataflow.accept_flow import accept_flow
from kappadex.projections.catalog.due import Share
from kappadex.projections.catalog.leases import LEASE_SECONDS, Fenced, Lease
from kappadex.projections.index import Index
from kappadex.schema.errors import Outage
from kappadex.service.loops import start

logger = logging.getLogger(__name__)


def run_flows(index: Index, share: Share, *, building: bool, standing: bool) -> None:
    """One term: from taking the lease until the process stops, or something calls for a fresh start.

    Without `building`, only the log is accepted. A `standing` process also does the scheduled work.
    """
    lease, ended, errors = Lease(share), threading.Event(), list[Exception]()
    start_offsets = index.ends()
    if not _take(index, lease):
        return

    def fail(error: Exception) -> None:
        errors.append(error)
        ended.set()
        index.pulse.beat()

    def run(make: Callable[[], Dataflow]) -> None:
        try:
            cli_main(make())  # type: ignore[no-untyped-call]
        except Exception as error:
            fail(error)

    threads = [start("accept", lambda: run(lambda: accept_flow(index, lease, ended.is_set, fail)))]
    try:
        if building:
            from kappadex.dataflow.build_flow import build_flow
            from kappadex.service.upkeep import start_upkeep

            threads += start_upkeep(index, share, start_offsets, ended, standing=standing)
            threads.append(
                start(
                    "build", lambda: run(lambda: build_flow(index, lease, start_offsets, ended.is_set, fail))
                )
            )
        _hold(index, lease, ended, fail)
    finally:
        ended.set()
        index.pulse.beat()
        for thread in threads:
            thread.join()
        with suppress(Outage), index.catalog.write() as connection:
            lease.release(connection)
    if errors:
        raise errors[0]


def _take(index: Index, lease: Lease) -> bool:
    """Stand by until the lease is free. The owner of an embedded Chroma knows that no other is alive."""
    for attempt in itertools.count():
        with index.catalog.write() as connection:
            if lease.take(connection, force=not index.settings.vectors.url):
                return True
        if attempt == 0:
            logger.info("Standing by: another process holds the lease on indexing.")
        if index.stop.wait(0.5):
            break
    return False


def _hold(index: Index, lease: Lease, ended: threading.Event, fail: Callable[[Exception], None]) -> None:
    renewed_at = time.monotonic()
    while not index.stop.wait(0.25) and not ended.is_set():
        if time.monotonic() - renewed_at > LEASE_SECONDS / 4:
            try:
                with suppress(Outage), index.catalog.write() as connection:
                    lease.renew(connection)
                    renewed_at = time.monotonic()
            except Fenced as error:
                fail(error)
