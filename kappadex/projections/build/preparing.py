"""Fetches, extracts and chunks due documents, and finds what of them is new."""

from kappadex.log.payloads import fetch_payload
from kappadex.projections.build.choosing import choose_content, load_standings
from kappadex.projections.build.cutting import Cutter
from kappadex.projections.build.work import Batch, Plan
from kappadex.projections.catalog.documents import load_stored
from kappadex.projections.catalog.due import Lane
from kappadex.projections.catalog.statements import find
from kappadex.projections.catalog.tables import cache
from kappadex.projections.index import Index
from kappadex.schema.errors import BadDocument, Damaged
from kappadex.schema.fold import payload_ref_of
from kappadex.telemetry import instruments


def prepare(index: Index, batch: Batch) -> None:
    """Plan as many of the due entities as fill a batch."""
    tables = batch.generation.tables
    with index.catalog.glance() as connection:
        standings = load_standings(connection, tables, [due.key for due in batch.due])
        contents = {
            key: choose_content(connection, tables, key, standing) for key, standing in standings.items()
        }
    plans, pieces, cutter = [], 0, Cutter(index, batch.spec)
    for due in batch.due:
        plan = Plan(due, *standings[due.key].entity, contents[due.key])
        if plan.content is not None:
            _draft(index, batch, cutter, plan, plan.content)
        plans.append(plan)
        pieces += len(plan.pieces)
        if pieces >= batch.room or index.stop.is_set():
            break
    _find_new(index, batch, plans)
    batch.plans = plans


def _draft(index: Index, batch: Batch, cutter: Cutter, plan: Plan, content: str) -> None:
    try:
        payload = fetch_payload(index.store, plan.key, payload_ref_of(content))
    except Damaged as error:
        plan.failure = str(error)
        return
    if batch.kind != "slow" and not cutter.is_quick(payload):
        plan.lane = Lane.SLOW
        return
    try:
        plan.title, plan.metadata, plan.pieces = cutter.cut(plan.key, payload)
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
