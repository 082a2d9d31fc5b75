"""What a rebuild would do, and how long it would take. Changes nothing."""

import time

from kappadex.log.payloads import fetch_payload
from kappadex.projections.build.cutting import Cutter
from kappadex.projections.build.work import Piece
from kappadex.projections.catalog.entities import present_entities
from kappadex.projections.catalog.statements import find
from kappadex.projections.catalog.tables import cache
from kappadex.projections.index import Index
from kappadex.projections.specs import resolve_spec
from kappadex.replay.catching_up import await_accepted
from kappadex.schema.errors import BadDocument, Damaged, Stopped
from kappadex.schema.fold import payload_ref_of
from kappadex.schema.reports import Estimate

_TIMED_CHUNKS = 32
_ROWS_PER_SECOND = 1000
"""What Chroma takes on two cores, roughly."""


def estimate_rebuild(index: Index) -> Estimate:
    """Chunks every document, and times the model on a few of the chunks that it would embed."""
    await_accepted(index, None, index.ends())
    spec, started = resolve_spec(index), time.monotonic()
    estimate, embedder, cutter = Estimate(spec=spec), index.embedder(spec), Cutter(index, spec)
    new: set[bytes] = set()
    timed: list[Piece] = []
    for entity, fold in present_entities(index.catalog):
        if index.stop.is_set():
            raise Stopped
        try:
            payload = fetch_payload(index.store, entity.key, payload_ref_of(fold.content))
            pieces = cutter.cut(entity.key, payload).pieces
        except (BadDocument, Damaged):
            estimate.failed += 1
            continue
        unembedded = _unembedded(index, pieces, new)
        timed += unembedded[: _TIMED_CHUNKS - len(timed)]
        estimate.documents += 1
        estimate.chunks += len(pieces)
        estimate.tokens_to_embed += sum(piece.tokens for piece in unembedded)
    estimate.chunks_to_embed, estimate.cache_hits = len(new), estimate.chunks - len(new)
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


def _unembedded(index: Index, pieces: list[Piece], new: set[bytes]) -> list[Piece]:
    wanted = {piece.digest: piece for piece in pieces if piece.digest not in new}
    with index.catalog.glance() as connection:
        for (digest,) in find(connection, cache.c.digest, list(wanted), "digest"):
            del wanted[digest]
    new.update(wanted)
    return list(wanted.values())
