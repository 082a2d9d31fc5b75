"""Puts the vectors that a batch needs into the cache, and embeds no text twice."""

import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from kappadex.projections.backoff import Backoff
from kappadex.projections.build.work import Batch, Piece, Plan
from kappadex.projections.catalog.cache import Entry, save_entries
from kappadex.projections.catalog.due import Lane
from kappadex.projections.catalog.erasures import erase_floors
from kappadex.projections.catalog.statements import find, sliced
from kappadex.projections.catalog.tables import cache
from kappadex.projections.index import Index
from kappadex.schema.errors import BadDocument, Outage
from kappadex.schema.fold import rank_of
from kappadex.schema.specs import Spec
from kappadex.telemetry import instruments

# A local model works through texts in order, so a fresh write waits for the slices that are ahead of it.
_LOCAL_SLICE = 8 * (os.cpu_count() or 1)
_SLICE = 256
_HANGING_SECONDS = 2.0


class Embedding:
    """Safe for several batches at once."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._backoffs: dict[int, Backoff] = defaultdict(Backoff)
        self._bulk_turns = threading.Semaphore(2)
        self._under_way: dict[bytes, float] = {}
        """When each text went to the embedder, oldest first."""
        self._released = threading.Condition()

    @property
    def hanging(self) -> bool:
        with self._released:
            return time.monotonic() - next(iter(self._under_way.values()), math.inf) > _HANGING_SECONDS

    def available(self, generation: int) -> bool:
        return not self._backoffs[generation].seconds_left

    def embed(self, batch: Batch) -> None:
        """A plan that is left without a vector waits for the embedder in its own lane."""
        number = batch.generation.number
        wanted = {piece.digest: (plan, piece) for plan in batch.sound for piece in plan.unembedded}
        done: dict[bytes, BadDocument | None] = {}
        size = _LOCAL_SLICE if batch.spec.embedder.type == "onnx" else _SLICE
        with self._bulk_turns if batch.kind == "bulk" and batch.may_embed else nullcontext():
            for digests in sliced(wanted, size):
                if not batch.may_embed or not self.available(number) or self._index.stop.is_set():
                    break
                try:
                    with self._reserve(digests):
                        done |= self._embed(batch.spec, {digest: wanted[digest] for digest in digests})
                except Outage as error:
                    self._backoffs[number].fail(error)
                    self._index.report(problem_name("embedder", batch), error)
                    break
                self._backoffs[number].succeed()
                if len(done) <= size:  # once a batch
                    self._index.report(problem_name("embedder", batch), None)
        for plan in batch.sound:
            for piece in plan.unembedded:
                if rejection := done.get(piece.digest):
                    plan.failure = f"Characters {piece.start} to {piece.end}: {rejection}"
                elif piece.digest not in done:
                    plan.lane = Lane.NEEDS_EMBEDDER

    def _embed(self, spec: Spec, wanted: dict[bytes, tuple[Plan, Piece]]) -> dict[bytes, BadDocument | None]:
        with self._index.catalog.glance() as connection:
            cached = {row[0] for row in find(connection, cache.c.digest, wanted, "digest")}
        outcomes: dict[bytes, BadDocument | None] = dict.fromkeys(wanted)
        missing = [item for digest, item in wanted.items() if digest not in cached]
        if not missing:
            return outcomes
        results = self._index.embedder(spec).embed_passages([piece.text.decode() for _, piece in missing])
        entries = {}
        for (plan, piece), result in zip(missing, results, strict=True):
            if isinstance(result, BadDocument):
                outcomes[piece.digest] = result
            else:
                entries[piece.digest] = Entry(plan.key, piece.tokens, result)
        instruments.count_vectors(
            cached=False, chunks=len(entries), tokens=sum(e.tokens for e in entries.values())
        )
        with self._index.catalog.write() as connection:
            floors = erase_floors(connection, {entry.key for entry in entries.values()})
            for plan, piece in missing:
                if rank_of(plan.content or "") <= floors.get(plan.key, ""):  # erased meanwhile
                    entries.pop(piece.digest, None)
            save_entries(connection, entries)
        return outcomes

    @contextmanager
    def _reserve(self, digests: list[bytes]) -> Iterator[None]:
        with self._released:
            self._released.wait_for(lambda: self._under_way.keys().isdisjoint(digests))
            self._under_way |= dict.fromkeys(digests, time.monotonic())
        try:
            yield
        finally:
            with self._released:
                for digest in digests:
                    del self._under_way[digest]
                self._released.notify_all()


def problem_name(part: str, batch: Batch) -> str:
    """What `status` files a batch's trouble under."""
    return f"{part} of generation {batch.generation.number}"
