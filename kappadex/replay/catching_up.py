"""Waits for the flows, whichever process runs them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from kappadex.projections.catalog.facts import PROBLEM, get_facts
from kappadex.projections.catalog.generations import accepted_offsets, get_generation, published_offsets
from kappadex.projections.catalog.leases import indexing
from kappadex.projections.index import Index
from kappadex.schema.errors import Damaged, Outage, Stopped
from kappadex.schema.positions import Offsets, lag

_HOLD_SECONDS = 3.0
_FLOW_PARTS = ("log", "decode", "accept", "spec", "collections")


def await_accepted(index: Index, number: int | None, target: Offsets) -> None:
    _await(index, number, target, accepted_offsets)


def await_built(index: Index, number: int | None, target: Offsets) -> None:
    """Until every event before the target is published, replaced or parked. None follows the live generation."""
    _await(index, number, target, published_offsets)


@contextmanager
def holding(index: Index, number: int) -> Iterator[float]:
    """The generation starts no build until the time that this gives. Deletes and revocations go on."""
    deadline = time.time() + _HOLD_SECONDS
    index.change_generation(number, held_until=deadline)
    try:
        yield deadline
    finally:
        index.change_generation(number, held_until=0)


def _await(
    index: Index, number: int | None, target: Offsets, reached: Callable[[Connection, int], Offsets]
) -> None:
    """Gives up once nothing has moved for a while and there is a known cause."""
    progress, moved_at = None, time.monotonic()
    while True:
        seen = index.pulse.count
        with index.catalog.read() as connection:
            generation = get_generation(connection, number)
            offsets = reached(connection, generation.number)
            if not lag(offsets, target):
                return
            if generation.record.error:
                raise Damaged(generation.record.error)
            # Nothing is published while a backlog is being accepted, and that is no standstill.
            accepting = lag(accepted_offsets(connection, generation.number), target)
            if progress != (now := (offsets, accepting, generation.documents, generation.next_row)):
                progress, moved_at = now, time.monotonic()
            elif time.monotonic() - moved_at > index.settings.index.patience_seconds:
                _raise_cause(connection, generation.number)
        if index.stop.is_set():
            raise Stopped
        index.pulse.watch(seen)


def _raise_cause(connection: Connection, number: int) -> None:
    hint = "Nothing is lost: the work goes on at the next run."
    for part, problem in get_facts(connection, PROBLEM).items():
        if part in _FLOW_PARTS or part.endswith(f" of generation {number}"):
            raise Outage(f"{part}: {problem['cause']}", hint=hint)
    if not indexing(connection):
        raise Outage("No process is indexing.", hint=hint)
