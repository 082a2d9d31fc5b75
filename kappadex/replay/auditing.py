"""Checks a generation's catalog against itself, and has broken documents built again."""

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.documents import load_documents, load_stored, retire, withdraw
from kappadex.projections.catalog.due import make_due
from kappadex.projections.catalog.entities import load_entities
from kappadex.projections.catalog.generations import accepted_offsets, get_generation, tally
from kappadex.projections.catalog.statements import count_rows, find, remove
from kappadex.projections.catalog.tables import Tables, cache, erasures
from kappadex.projections.index import Index
from kappadex.replay.catching_up import await_built
from kappadex.replay.collections import is_sound
from kappadex.schema.fold import RANK_DIGITS
from kappadex.schema.reports import Findings


def describe(tenant: str, source: str, entity_id: str) -> str:
    return f"{source}/{entity_id} (tenant {tenant})"


def audit_catalog(index: Index, number: int, report: Findings) -> set[str]:
    """Returns the entities that building again would mend."""
    broken: set[str] = set()
    with index.catalog.read() as connection:
        generation = get_generation(connection, number)
        entities = generation.tables.entities.c
        named = sa.select(entities.key, entities.tenant, entities.source, entities.entity_id)
        for kind, condition in _faults(generation.tables).items():
            for key, *identity in connection.execute(named.where(condition)):
                report.add(
                    kind, describe(*identity) + (": only a rebuild mends it." if kind == "fold" else "")
                )
                broken |= set() if kind == "fold" else {key}
        documents, chunks = _count(connection, generation.tables)
    if (documents, chunks) != (generation.documents, generation.chunks):
        counted = f"{generation.documents:,} documents and {generation.chunks:,} chunks"
        report.add("count", f"The catalog counts {counted}, and holds {documents:,} and {chunks:,}.")
    return broken


def rebuild_documents(index: Index, number: int, keys: set[str]) -> None:
    """Withdraw the documents, set the counters right, and wait until the payloads are built again."""
    with index.catalog.write() as connection:
        generation = get_generation(connection, number)
        tables = generation.tables
        dimension = generation.record.spec.embedder.dimension if generation.record.spec else None
        digests = [row[0] for row in find(connection, tables.chunks.c.key, keys, "digest")]
        entries = find(connection, cache.c.digest, digests, "digest", "vector")
        remove(
            connection,
            cache.c.digest,
            [digest for digest, vector in entries if not is_sound(vector, dimension)],
        )
        sources = {
            key: folded.entity.source for key, folded in load_entities(connection, tables, keys).items()
        }
        withdraw(connection, tables, list(load_documents(connection, tables, keys).values()), sources)
        stored = load_stored(connection, tables, keys).values()  # chunks can outlast a lost document
        retire(connection, tables, [row for rows in stored for row in rows.values() if row.published])
        make_due(connection, tables, keys)
        generation, (documents, chunks) = get_generation(connection, number), _count(connection, tables)
        tally(
            connection, number, documents=documents - generation.documents, chunks=chunks - generation.chunks
        )
        target = accepted_offsets(connection, number)
    index.pulse.beat()
    if keys and generation.record.following:
        await_built(index, number, target)
    elif keys:
        with index.replay_lock:
            index.change_generation(number, following=True, error=None)
            try:
                await_built(index, number, target)
            finally:
                index.change_generation(number, following=index.generation(number).live)


def _count(connection: Connection, tables: Tables) -> tuple[int, int]:
    return count_rows(connection, tables.documents), count_rows(
        connection, tables.chunks, tables.chunks.c.published == 1
    )


def _faults(tables: Tables) -> dict[str, sa.ColumnElement[bool]]:
    entities, history, documents = tables.entities.c, tables.history.c, tables.documents.c

    def has(table: sa.Table, *where: sa.ColumnElement[bool]) -> sa.Exists:
        return sa.exists().where(table.c.key == entities.key, *where).correlate(tables.entities)

    def highest(column: sa.Column[str], *where: sa.ColumnElement[bool]) -> sa.ColumnElement[str]:
        events = sa.select(sa.func.max(column)).where(
            history.key == entities.key, history.outcome != "dropped", *where
        )
        return sa.func.coalesce(events.scalar_subquery(), "")

    def allowed(content: sa.Column[str]) -> sa.ColumnElement[bool]:
        rank = sa.func.substr(content, 1, RANK_DIGITS)
        return (rank > entities.delete_floor) & (rank > entities.erase_floor)

    chunks = tables.chunks.c
    rows = (
        sa.select(sa.func.count()).where(chunks.key == documents.key, chunks.published == 1).scalar_subquery()
    )
    lists = has(tables.history, history.rank == entities.readers_rank, history.readers == entities.readers)
    conflict = has(tables.history, history.rank == entities.readers_rank, history.outcome == "conflict")
    return {
        "fold": (entities.content != highest(history.content))
        | (entities.delete_floor != highest(history.rank, history.op == "delete"))
        | (entities.erase_floor != highest(history.rank, history.op == "erase"))
        | (entities.readers_rank != highest(history.rank, history.readers.is_not(None)))
        | ((entities.readers_rank != "") & ~lists & ~conflict),
        "unpublished": allowed(entities.content)
        & ~has(tables.documents, documents.content == entities.content)
        & ~has(tables.due)
        & ~has(tables.failures, tables.failures.c.content == entities.content)
        & ~has(erasures, erasures.c.floor >= sa.func.substr(entities.content, 1, RANK_DIGITS)),
        "deleted but published": has(tables.documents, ~allowed(documents.content)),
        "chunk count": has(tables.documents, documents.chunks != rows),
    }
