"""Brings an index back from its store, by the flows that do the live indexing."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from pydantic import Field

from kappadex.projections.catalog.generations import get_generation
from kappadex.projections.catalog.statements import count_rows
from kappadex.projections.index import Index
from kappadex.replay.catching_up import await_built
from kappadex.replay.restoring import reopen
from kappadex.schema.settings import Settings
from kappadex.schema.specs import Spec
from kappadex.schema.validation import Report
from kappadex.service.indexer import Indexer
from kappadex.service.ownership import own


class Restored(Report):
    epoch: int
    new_epoch: bool = Field(description="Whether this call began the epoch, because the log was lost.")
    events: int
    documents: int
    chunks: int
    failed: int
    spec: Spec | None


def restore(
    settings: Settings, watch: Callable[[Index], AbstractContextManager[object]] = nullcontext
) -> Restored:
    """Makes only what is missing, so it also finishes a restore that was killed. Reads no source."""
    with own(settings, 0.1):
        new_epoch = reopen(settings)
    with Indexer.open(settings) as indexer, watch(indexer.index):
        index = indexer.index
        index.scanned.set()
        await_built(index, None, index.ends())
        indexer.settle()
        status = indexer.status()
        with index.catalog.read() as connection:
            live = get_generation(connection)
            events = count_rows(connection, live.tables.history)
        return Restored(
            epoch=index.log.epoch,
            new_epoch=new_epoch,
            events=events,
            documents=status.documents,
            chunks=status.chunks,
            failed=status.failed,
            spec=live.record.spec,
        )
