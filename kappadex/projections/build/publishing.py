"""Makes a batch's documents visible, or parks them, in one transaction."""

import time
from collections import Counter

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.build.choosing import Standing, choose_content, load_standings, oldest_wanted
from kappadex.projections.build.work import Batch, Plan
from kappadex.projections.catalog.documents import Document, Stored, load_stored, retire
from kappadex.projections.catalog.due import Due, Lane, load_due
from kappadex.projections.catalog.failures import Failure, forget_failures, printable
from kappadex.projections.catalog.feed import announce
from kappadex.projections.catalog.generations import list_generations, tally
from kappadex.projections.catalog.leases import Lease
from kappadex.projections.catalog.statements import change, put, remove
from kappadex.projections.catalog.tables import Tables
from kappadex.projections.catalog.terms import Term, replace_terms
from kappadex.projections.index import Index
from kappadex.schema.fold import rank_of
from kappadex.telemetry import instruments


def publish(index: Index, lease: Lease, batch: Batch) -> None:
    """Last of all: after a crash before this, the old version still serves and the work is repeated."""
    tables, keys = batch.generation.tables, [plan.key for plan in batch.plans]
    with index.catalog.write() as connection:
        lease.check(connection)
        generation = list_generations(connection).get(tables.number)
        if generation is None:
            return
        standings = load_standings(connection, tables, keys)
        stored = load_stored(connection, tables, keys)
        wanted = [plan for plan in batch.plans if plan.content and standings[plan.key].wants(plan.content)]
        failed = [plan for plan in wanted if plan.failure]
        # A delete or an erase in between can have retired rows that the plan counted on.
        whole = [p for p in wanted if p.sound and all(piece.chunk_id in stored[p.key] for piece in p.pieces)]
        _park(connection, tables, failed, standings)
        _show(connection, tables, whole, standings, stored)
        _settle(connection, tables, batch.plans, standings, stored)
        if generation.live:
            announce(connection, tables.number, [("publish", p.key, rank_of(p.content or "")) for p in whole])
    if generation.live:
        instruments.count_documents(+Counter(published=len(whole), failed=len(failed)))
        instruments.record_freshness("edit", (plan.due.changed_at for plan in whole))
        instruments.trace_step("publish", (plan.due.traceparent for plan in whole), batch.started_at)


def _park(connection: Connection, tables: Tables, plans: list[Plan], standings: dict[str, Standing]) -> None:
    failures = []
    for plan in plans:
        content, known = plan.content or "", standings[plan.key].failures
        attempts = known[content].attempts + 1 if content in known else 1
        known[content] = Failure(plan.key, content, printable(plan.failure or ""), attempts, time.time(), 0)
        failures.append(known[content])
    put(connection, tables.failures, failures)


def _show(
    connection: Connection,
    tables: Tables,
    plans: list[Plan],
    standings: dict[str, Standing],
    stored: dict[str, dict[str, Stored]],
) -> None:
    documents, flipped, moved, replaced = {}, [], [], list[Stored]()
    old_terms: set[Term] = set()
    new_terms: set[Term] = set()
    new_documents = new_chunks = 0
    for plan in plans:
        old, rows = standings[plan.key].document, stored.pop(plan.key, {})
        new = documents[plan.key] = Document(
            plan.key, plan.content or "", len(plan.pieces), plan.title, plan.metadata
        )
        standings[plan.key] = standings[plan.key]._replace(document=new)
        new_documents += old is None
        new_chunks += new.chunks - (old.chunks if old else 0)
        if old is None or old.metadata != new.metadata:
            old_terms |= old.terms(plan.source) if old else set()
            new_terms |= new.terms(plan.source)
        for piece in plan.pieces:
            row = rows.pop(piece.chunk_id)
            if not row.published:
                flipped.append(row.row)
            if (row.start, row.end, row.place) != (piece.start, piece.end, piece.place):
                moved.append(
                    {"number": row.row, "start": piece.start, "end": piece.end, "place": piece.place}
                )
        replaced.extend(rows.values())
    change(connection, tables.chunks.c.row, flipped, published=1)
    if moved:
        connection.execute(tables.chunks.update().where(tables.chunks.c.row == sa.bindparam("number")), moved)
    retire(connection, tables, replaced)
    put(connection, tables.documents, documents.values())
    replace_terms(connection, tables, old_terms, new_terms)
    had_failures = [key for key in documents if standings[key].failures]
    forget_failures(
        connection, tables, had_failures, lambda each: each.content <= documents[each.key].content
    )
    tally(connection, tables.number, documents=new_documents, chunks=new_chunks)


def _settle(
    connection: Connection,
    tables: Tables,
    plans: list[Plan],
    standings: dict[str, Standing],
    stored: dict[str, dict[str, Stored]],
) -> None:
    """An entity stays due while any version is left to build."""
    following = {
        plan.key: choose_content(connection, tables, plan.key, standings[plan.key]) for plan in plans
    }
    finished = [key for key, content in following.items() if content is None]
    remove(connection, tables.due.c.key, finished)
    retire(connection, tables, [row for key in finished for row in stored[key].values() if not row.published])

    waiting, rows = load_due(connection, tables, [key for key, content in following.items() if content]), []
    for plan in plans:
        due, document = waiting.get(plan.key), standings[plan.key].document
        if due and document and document.content == plan.content:
            position, logged_at = oldest_wanted(connection, tables, plan.key, document.content)
            rows.append(
                Due(due.key, 0, due.priority, time.time(), logged_at, due.traceparent, due.shard, *position)
            )
        elif due:
            lane = plan.lane if plan.lane and following[plan.key] == plan.content else Lane.MAIN
            rows.append(due._replace(lane=int(lane)))
    put(connection, tables.due, rows)
