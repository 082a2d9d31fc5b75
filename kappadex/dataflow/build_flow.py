"""The build flow: due entities ► prepare ► embed ► write ► publish."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import bytewax.operators as op
from bytewax.dataflow import Dataflow

from kappadex.dataflow.wiring import CallSink, Overlap, PollSource
from kappadex.projections.build.embedding import Embedding
from kappadex.projections.build.preparing import prepare
from kappadex.projections.build.publishing import publish
from kappadex.projections.build.scheduling import Scheduler
from kappadex.projections.build.work import Batch
from kappadex.projections.build.writing import write
from kappadex.projections.catalog.leases import Fenced, Lease
from kappadex.projections.index import Index
from kappadex.schema.errors import KappadexError, Outage
from kappadex.schema.positions import Offsets

Item = Batch | None
"""None is a tick, which collects what other threads have finished."""


def build_flow(
    index: Index, lease: Lease, start: Offsets, ended: Callable[[], bool], fail: Callable[[Exception], None]
) -> Dataflow:
    """Once `ended` says so, it takes no more work, and ends when what it has is through."""
    embedding = Embedding(index)
    scheduler = Scheduler(index, lease.share, start, embedding)
    overlaps: list[Overlap[Batch]] = []

    def pull() -> list[Item]:
        batch = None
        if scheduler.wait(lambda: any(overlap.has_done for overlap in overlaps)) and not ended():
            with suppress(KappadexError):  # the catalog is away, which the accept flow reports
                batch = scheduler.pull()
        return [batch] if batch or scheduler.busy else []

    def attempt(step: Callable[[Batch], object], batch: Batch) -> Batch:
        """A batch that fails skips the remaining steps, and its entities are pulled again later."""
        if batch.error is None:
            try:
                step(batch)
            except Fenced as error:
                batch.error = error
                fail(error)
            except Exception as error:
                batch.error = error
        return batch

    def finish(batches: list[Item]) -> None:
        for batch in filter(None, batches):
            attempt(partial(publish, index, lease), batch)
            with suppress(Outage):  # only a note about the rate is lost
                scheduler.finish(batch)

    def step(work: Callable[[Batch], object], slow: Callable[[Batch], bool]) -> Callable[[Item], list[Item]]:
        overlaps.append(Overlap(partial(attempt, work), slow, index.pulse.nudge))
        return overlaps[-1].push

    def close() -> None:
        for overlap in overlaps:
            overlap.close()

    flow = Dataflow("build")
    items = op.input("due", flow, PollSource(pull, lambda: ended() and not scheduler.busy, close))
    items = op.flat_map("prepare", items, step(partial(prepare, index), lambda batch: batch.large))
    items = op.flat_map("split", items, lambda batch: scheduler.split(batch) if batch else [None])
    items = op.flat_map("embed", items, step(embedding.embed, lambda b: any(p.unembedded for p in b.plans)))
    items = op.flat_map(
        "write", items, step(partial(write, index, lease), lambda b: any(p.unwritten for p in b.plans))
    )
    op.output("publish", items, CallSink(finish))
    return flow
