"""Keeps each generation's Chroma collection sound: sweeps it, probes it, and fills a fresh one.

The catalog and the cache hold all that a row is made of. So making a collection, mending a damaged one,
compacting one and erasing from one are the same thing, and embed nothing.
"""

import logging
import time
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.build.writing import chroma_metadata
from kappadex.projections.catalog.cache import load_vector
from kappadex.projections.catalog.database import remove
from kappadex.projections.catalog.documents import row_id
from kappadex.projections.catalog.generations import Generation, change_generation, get_generation, tally
from kappadex.projections.catalog.tables import Tables, cache
from kappadex.projections.index import Index
from kappadex.projections.vectors.collection import Row
from kappadex.schema.errors import Damaged, Outage, Stopped

logger = logging.getLogger(__name__)

PAGE_ROWS = 1000
_LEAST_DEAD = 1000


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
        if first and first.vector and not collection.query(load_vector(first.vector), 1):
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
        collection, chunks, copied = index.vectors.collection(name), generation.tables.chunks.c, 0
        while True:
            if index.stop.is_set():
                raise Stopped
            with index.catalog.read() as connection:
                rows = connection.execute(
                    rows_query(generation.tables).where(chunks.row > copied).limit(PAGE_ROWS)
                ).all()
            if rows:
                collection.write([chroma_row(row) for row in rows if row.vector])
                copied = rows[-1].row
                continue
            with index.catalog.write() as connection:
                if not connection.scalar(sa.select(sa.exists().where(chunks.row > copied))):
                    _swap(connection, number, name, started_at)
                    break
        index.pulse.beat()
        drop_stray_collections(index)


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
