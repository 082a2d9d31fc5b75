"""What a rebuild would do, and how long it would take. Changes nothing."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from kappadex.log.payloads import fetch_payload
from kappadex.projections.build.cutting import Cutter
from kappadex.projections.build.work import Piece
from kappadex.projections.catalog.entities import present_entities
from kappadex.projections.catalog.statements import find, sliced
from kappadex.projections.catalog.tables import cache
from kappadex.projections.index import Index
from kappadex.projections.specs import resolve_spec
from kappadex.replay.catching_up import await_accepted
from kappadex.schema.errors import BadDocument, Damaged, Stopped
from kappadex.schema.fold import payload_ref_of
from kappadex.schema.reports import Estimate

_PAGE = 1000
_TIMED_CHUNKS = 32
_ROWS_PER_SECOND = 1000
"""What Chroma takes on two cores, roughly."""


def estimate_rebuild(index: Index) -> Estimate:
    """Chunks every document, and times the model on a few of the chunks that it would embed."""
    await_accepted(index, None, index.ends())
    spec, started = resolve_spec(index), time.monotonic()
    estimate, embedder, timed = Estimate(spec=spec), index.embedder(spec), list[Piece]()
    # A database with no name is a temporary file, so the digests of a large index take no memory.
    with closing(sqlite3.connect("")) as scratch:
        scratch.execute("CREATE TABLE new (digest BLOB PRIMARY KEY, tokens INTEGER) WITHOUT ROWID")
        for pieces in sliced(_pieces(index, estimate), _PAGE):
            new = {piece.digest: piece for piece in pieces}
            with index.catalog.glance() as connection:
                for (digest,) in find(connection, cache.c.digest, list(new), "digest"):
                    del new[digest]
            timed += islice(new.values(), _TIMED_CHUNKS - len(timed))
            rows = ((piece.digest, piece.tokens) for piece in new.values())
            scratch.executemany("INSERT OR IGNORE INTO new VALUES (?, ?)", rows)
        totals = scratch.execute("SELECT count(*), coalesce(sum(tokens), 0) FROM new").fetchone()
    estimate.chunks_to_embed, estimate.tokens_to_embed = totals
    estimate.cache_hits = estimate.chunks - estimate.chunks_to_embed
    seconds = time.monotonic() - started + estimate.chunks / _ROWS_PER_SECOND
    if timed:
        started = time.monotonic()
        embedder.embed_passages([piece.text.decode() for piece in timed])
        seconds += (
            (time.monotonic() - started)
            * estimate.tokens_to_embed
            / max(1, sum(piece.tokens for piece in timed))
        )
    estimate.estimated_seconds = round(seconds, 1)
    return estimate


def _pieces(index: Index, estimate: Estimate) -> Iterator[Piece]:
    """Of every document, which it counts on the way."""
    cutter = Cutter(index, estimate.spec)
    for entity, fold in present_entities(index.catalog):
        if index.stop.is_set():
            raise Stopped
        try:
            key = entity.key
            pieces = cutter.cut(key, fetch_payload(index.store, key, payload_ref_of(fold.content))).pieces
        except (BadDocument, Damaged):
            estimate.failed += 1
            continue
        estimate.documents += 1
        estimate.chunks += len(pieces)
        yield from pieces
