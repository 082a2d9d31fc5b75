"""Keeps each generation's Chroma collection sound: sweeps it, probes it, and fills a fresh one.

The catalog and the cache hold all that a row is made of. So making a collection, mending a damaged one,
compacting one and erasing from one are the same thing, and embed nothing.
"""

import itertools
import logging
import time
from contextlib import nullcontext
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.build.writing import chroma_metadata
from kappadex.projections.catalog.cache import load_vector
from kappadex.projections.catalog.documents import row_id
from kappadex.projections.catalog.generations import Generation, change_generation, get_generation, tally
from kappadex.projections.catalog.statements import remove
from kappadex.projections.catalog.tables import Tables, cache
from kappadex.projections.index import Index
from kappadex.projections.vectors.collection import Row
from kappadex.replay.catching_up import holding
from kappadex.schema.errors import Damaged, Outage, Stopped

logger = logging.getLogger(__name__)

PAGE_ROWS = 1000
_LEAST_DEAD = 1000
_FREE_ATTEMPTS = 2


def rows_query(tables: Tables) -> sa.Select[*tuple[Any, ...]]:
    """What Chroma should hold, in the order of the rows. A chunk whose vector is lost has None."""
    chunks, entities = tables.chunks.c, tables.entities.c
    identity = entities.tenant, entities.source, entities.entity_id
    joined = tables.chunks.join(tables.entities, entities.key == chunks.key)
    joined = joined.outerjoin(cache, cache.c.digest == chunks.digest)
    columns = chunks.row, chunks.chunk_id, chunks.text, cache.c.vector, *identity, chunks.key, chunks.digest
    return sa.select(*columns).select_from(joined).order_by(chunks.row)


def chroma_row(row: sa.Row[*tuple[Any, ...]]) -> Row:
    number, chunk_id, text, vector, tenant, source, entity_id, *_ = row
    metadata = chroma_metadata(tenant, source, entity_id)
    return Row(row_id(chunk_id, number), text.decode(errors="replace"), metadata, load_vector(vector))


def is_sound(encoded: bytes | None, dimension: int | None) -> bool:
    """Every cached vector has unit length, so damage to one shows."""
    if not encoded or len(encoded) % 4 or dimension not in (None, len(encoded) // 4):
        return False
    vector = load_vector(encoded).astype(float)
    return bool(abs(vector @ vector - 1) < 1e-3)


def sweep(index: Index, generation: Generation, grace_seconds: float) -> int:
    """Remove a page of the retired rows that no search can still need. Returns how many."""
    retired = generation.tables.retired.c
    expired = sa.select(retired.row, retired.chunk_id).where(retired.at <= time.time() - grace_seconds)
    with index.catalog.read() as connection:
        record = get_generation(connection, generation.number).record
        rows = connection.execute(expired.limit(PAGE_ROWS)).all()
    # A collection that is being filled may have copied these rows, so they wait for it.
    if not rows or record.collection is None or record.next_collection:
        return 0
    index.vectors.collection(record.collection).remove([row_id(chunk_id, row) for row, chunk_id in rows])
    with index.catalog.write() as connection:
        remove(connection, retired.row, [row for row, _ in rows])
        tally(connection, generation.number, dead=len(rows))
    return len(rows)


def probe(index: Index, generation: Generation) -> None:
    """Give up a collection that is unreadable or has lost rows. Searches score exactly until `heal` is done."""
    name = generation.record.collection
    if name is None:
        return
    try:
        collection = index.vectors.collection(name)
        with index.catalog.read() as connection:
            published = rows_query(generation.tables).where(generation.tables.chunks.c.published == 1)
            first = connection.execute(published.limit(1)).first()
        if (
            first
            and is_sound(first.vector, None)
            and not collection.query(load_vector(first.vector), 1, search=False)
        ):
            raise Damaged("It finds nothing.")
        count = collection.count()
        if count < min(generation.chunks, index.generation(generation.number).chunks):
            raise Damaged(f"It has {count:,} rows, and the catalog {generation.chunks:,}.")
    except Damaged as error:
        with index.catalog.write() as connection:
            if get_generation(connection, generation.number).record.collection == name:
                logger.warning(
                    "Filling generation %d's collection again. %s", generation.number, error.message
                )
                change_generation(connection, generation.number, collection=None)


def needs_filling(index: Index, generation: Generation) -> bool:
    dead = generation.dead >= _LEAST_DEAD and generation.dead_share >= index.settings.index.compact_dead_share
    return generation.record.collection is None or generation.record.next_collection is not None or dead


def heal(index: Index, number: int) -> None:
    with index.upkeep_lock:
        probe(index, index.generation(number))
        if needs_filling(index, index.generation(number)):
            refill(index, number)


def refill(index: Index, number: int) -> None:
    """Copy the generation's rows into a fresh collection, while it goes on serving and building."""
    with index.upkeep_lock:
        with index.catalog.write() as connection:
            generation, started_at = get_generation(connection, number), time.time()
            count = generation.record.collections + 1
            name = f"g{number}-{count}"
            change_generation(connection, number, collections=count, next_collection=name)
        index.vectors.create(name, {"generation": str(number)})
        copied = 0
        for attempt in itertools.count():
            # Under steady writes the copy would never draw level, so they wait a moment.
            with holding(index, number) if attempt > _FREE_ATTEMPTS else nullcontext():
                copied = _copy(index, generation, name, _copy(index, generation, name, copied))
                with index.catalog.write() as connection:
                    if not connection.scalar(
                        sa.select(sa.exists().where(generation.tables.chunks.c.row > copied))
                    ):
                        _swap(connection, number, name, started_at)
                        break
        index.pulse.beat()
        if index.settings.vectors.url and generation.live and generation.record.collection:
            # A server's collection is emptied before it goes, which a search under way would not notice.
            index.stop.wait(index.settings.index.grace_seconds)
        drop_stray_collections(index)


def _copy(index: Index, generation: Generation, name: str, after: int) -> int:
    """Copy the rows above `after` up to the first page that is not full. Returns the last."""
    collection, pages = index.vectors.collection(name), rows_query(generation.tables).limit(PAGE_ROWS)
    dimension = generation.record.spec.embedder.dimension if generation.record.spec else None
    while not index.stop.is_set():
        with index.catalog.read() as connection:
            rows = connection.execute(pages.where(generation.tables.chunks.c.row > after)).all()
        collection.write([chroma_row(row) for row in rows if is_sound(row.vector, dimension)])
        after = rows[-1].row if rows else after
        if len(rows) < PAGE_ROWS:
            return after
    raise Stopped


def drop_stray_collections(index: Index) -> None:
    """The catalog names a collection before it is made, so one that it does not name is left over."""
    names = index.vectors.names()
    records = [generation.record for generation in index.generations().values()]
    for name in set(names) - {
        name for record in records for name in (record.collection, record.next_collection)
    }:
        index.vectors.drop(name)


def _swap(connection: Connection, number: int, name: str, started_at: float) -> None:
    generation = get_generation(connection, number)
    if generation.record.next_collection != name:
        raise Outage(f"Another process is filling generation {number}'s collection.")
    change_generation(connection, number, collection=name, next_collection=None)
    retired = generation.tables.retired
    connection.execute(retired.delete().where(retired.c.at < started_at))
    tally(connection, number, dead=-generation.dead)
