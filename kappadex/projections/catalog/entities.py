"""Each entity's fold and history."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.database import Database
from kappadex.projections.catalog.generations import get_generation
from kappadex.projections.catalog.statements import Row, find, put
from kappadex.projections.catalog.tables import Tables
from kappadex.schema.entities import Entity, Readers
from kappadex.schema.fold import Fold, intersect, rank_of


class Folded(NamedTuple):
    entity: Entity
    fold: Fold


def dump_readers(readers: Readers | None) -> bytes | None:
    return None if readers is None else orjson.dumps(readers)


@lru_cache(1024)
def load_readers(encoded: bytes | None) -> Readers | None:
    return None if encoded is None else tuple(orjson.loads(encoded))


def folded_of(row: Row) -> Folded:
    """From a row that starts with the columns of `entities`."""
    return Folded(Entity(row[1], row[2], row[3]), Fold(row[4], row[5], row[6], row[7], load_readers(row[8])))


def load_entities(connection: Connection, tables: Tables, keys: Iterable[str]) -> dict[str, Folded]:
    return {row[0]: folded_of(row) for row in find(connection, tables.entities.c.key, keys)}


def save_entities(connection: Connection, tables: Tables, entities: dict[str, Folded]) -> None:
    rows = [(key, *entity, *fold[:4], dump_readers(fold.readers)) for key, (entity, fold) in entities.items()]
    put(connection, tables.entities, rows)


def present_entities(catalog: Database, source: str | None = None) -> Iterator[Folded]:
    """The live generation's entities that are not deleted. Each page is a snapshot of its own."""
    after = ""
    while True:
        with catalog.read() as connection:
            entities = get_generation(connection).tables.entities
            query = sa.select(entities).where(entities.c.key > after).order_by(entities.c.key).limit(2000)
            rows = connection.execute(
                query if source is None else query.where(entities.c.source == source)
            ).all()
        if not rows:
            return
        yield from (folded for folded in map(folded_of, rows) if folded.fold.allows(folded.fold.content))
        after = rows[-1].key


def readers_before_next(connection: Connection, tables: Tables, key: str, content: str) -> Readers | None:
    """The reader list in force just before the content version that follows `content`."""
    history, rank = tables.history.c, rank_of(content)
    mine = (history.key == key, history.outcome != "dropped")
    later = sa.select(history.rank).where(*mine, history.rank >= rank, history.content > content)
    following = connection.scalar(later.order_by(history.rank).limit(1)) or rank
    # Two payloads at one version have no "just before" but that version itself.
    before = history.rank < following if following > rank else history.rank <= rank
    listing = (*mine, history.readers.is_not(None))
    newest = sa.select(history.rank).where(*listing, before).order_by(history.rank.desc()).limit(1)
    lists = sa.select(history.readers).where(*listing, history.rank == newest.scalar_subquery())
    readers = None
    for encoded in connection.scalars(lists).all():
        readers = intersect(readers, load_readers(encoded) or ())
    return readers
