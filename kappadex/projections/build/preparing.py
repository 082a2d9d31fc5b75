"""Fetches, extracts and chunks due documents, and finds what of them is new."""

import hashlib
from collections import Counter
from typing import NamedTuple

import orjson

from kappadex.log.payloads import Payload, fetch_payload
from kappadex.projections.build.choosing import choose_content, load_standings
from kappadex.projections.build.work import Batch, Piece, Plan
from kappadex.projections.catalog.cache import digest_of
from kappadex.projections.catalog.documents import dump_place, load_stored
from kappadex.projections.catalog.due import Lane
from kappadex.projections.catalog.statements import find
from kappadex.projections.catalog.tables import cache
from kappadex.projections.embed.language import check_readable
from kappadex.projections.index import Index
from kappadex.schema.errors import BadDocument, Damaged, KappadexError
from kappadex.schema.fold import payload_ref_of
from kappadex.schema.specs import Spec
from kappadex.telemetry import instruments

_QUICK_BYTES = 256 * 1024


def prepare(index: Index, batch: Batch) -> None:
    """Plan as many of the due entities as fill a batch."""
    tables = batch.generation.tables
    with index.catalog.glance() as connection:
        standings = load_standings(connection, tables, [due.key for due in batch.due])
        contents = {
            key: choose_content(connection, tables, key, standing) for key, standing in standings.items()
        }
    plans, pieces = [], 0
    for due in batch.due:
        plan = Plan(due, *standings[due.key].entity, contents[due.key])
        if plan.content is not None:
            _draft(index, batch, plan, plan.content)
        plans.append(plan)
        pieces += len(plan.pieces)
        if pieces >= batch.room or index.stop.is_set():
            break
    _find_new(index, batch, plans)
    batch.plans = plans


class Cut(NamedTuple):
    title: bytes
    metadata: bytes
    pieces: list[Piece]


def cut(index: Index, spec: Spec, key: str, payload: Payload) -> Cut:
    """Raises BadDocument with the reason."""
    extractor, chunker = index.extractor(spec), index.chunker(spec)
    try:
        extracted = extractor.extract(payload.content, payload.media_type)
        check_readable(spec.embedder, extracted.text)
        chunks = chunker(extracted)
        title, metadata = orjson.dumps(extracted.title), orjson.dumps(extracted.metadata | payload.metadata)
    except KappadexError:
        raise
    except Exception as error:  # a fault that one document sets off must not stop the others
        raise BadDocument(f"Extraction or chunking raised {type(error).__name__}.") from error
    fingerprint, seen, pieces = spec.embedder.fingerprint, Counter[bytes](), []
    for chunk in chunks:
        text = chunk.text.encode()
        digest = digest_of(fingerprint, text)
        seen[digest] += 1
        chunk_id = hashlib.sha256(f"{key}{seen[digest]}:".encode() + text).hexdigest()[:24]
        pieces.append(
            Piece(chunk_id, digest, chunk.start, chunk.end, dump_place(chunk.headings, chunk.page), text)
        )
    return Cut(title, metadata, pieces)


def _draft(index: Index, batch: Batch, plan: Plan, content: str) -> None:
    try:
        payload = fetch_payload(index.store, plan.key, payload_ref_of(content))
    except Damaged as error:
        plan.failure = str(error)
        return
    quick = len(payload.content) <= _QUICK_BYTES and index.extractor(batch.spec).is_quick(payload.media_type)
    if not quick and batch.kind != "slow":
        plan.lane = Lane.SLOW
        return
    try:
        plan.title, plan.metadata, plan.pieces = cut(index, batch.spec, plan.key, payload)
    except BadDocument as error:
        plan.failure = str(error)


def _find_new(index: Index, batch: Batch, plans: list[Plan]) -> None:
    with index.catalog.glance() as connection:
        stored = load_stored(connection, batch.generation.tables, [plan.key for plan in plans if plan.pieces])
        for plan in plans:
            published = {chunk_id for chunk_id, row in stored[plan.key].items() if row.published}
            plan.unwritten = [piece for piece in plan.pieces if piece.chunk_id not in published]
        digests = {piece.digest for plan in plans for piece in plan.unwritten}
        cached = {row[0]: row[1] for row in find(connection, cache.c.digest, digests, "digest", "tokens")}
    for plan in plans:
        plan.unembedded = [piece for piece in plan.unwritten if piece.digest not in cached]
    instruments.count_vectors(cached=True, chunks=len(cached), tokens=sum(cached.values()))
