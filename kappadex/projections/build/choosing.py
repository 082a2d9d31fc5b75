"""Which version of an entity to build."""

from collections.abc import Container
from functools import lru_cache
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.documents import Document
from kappadex.projections.catalog.entities import folded_of
from kappadex.projections.catalog.failures import Failure
from kappadex.projections.catalog.statements import Query, among, fetch
from kappadex.projections.catalog.tables import Tables, erasures
from kappadex.schema.entities import Entity
from kappadex.schema.fold import Fold, rank_of
from kappadex.schema.positions import Position


class Standing(NamedTuple):
    """Where an entity stands in one generation."""

    entity: Entity
    fold: Fold
    """With the erase floor of the live generation, which this one may not have read."""
    document: Document | None
    failures: dict[str, Failure]

    def wants(self, content: str) -> bool:
        """It need not be the newest, or a document that changes faster than it builds would starve."""
        return self.fold.allows(content) and (self.document is None or content > self.document.content)


def load_standings(connection: Connection, tables: Tables, keys: list[str]) -> dict[str, Standing]:
    standings: dict[str, Standing] = {}
    for row in fetch(connection, _standings(tables), keys):
        key, floor, document, failure = row[0], row[9], row[10:15], row[15:]
        if key not in standings:
            entity, fold = folded_of(row)
            if floor and floor > fold.erase_floor:
                fold = fold._replace(erase_floor=floor)
            standings[key] = Standing(entity, fold, document[0] and Document(*document), {})
        if failure[0]:
            standings[key].failures[failure[1]] = Failure(*failure)
    return standings


@lru_cache(64)
def _standings(tables: Tables) -> Query:
    """A row for each failure of an entity, or one if it has none."""
    joined: sa.FromClause = tables.entities
    for table in erasures, tables.documents, tables.failures:
        joined = joined.outerjoin(table, table.c.key == tables.entities.c.key)
    query = sa.select(tables.entities, erasures.c.floor, tables.documents, tables.failures)
    return query.select_from(joined).where(among(tables.entities.c.key))


def choose_content(connection: Connection, tables: Tables, key: str, standing: Standing) -> str | None:
    """The highest version that is wanted and has not failed."""
    failed = {content for content, failure in standing.failures.items() if not failure.retry}
    content: str | None = standing.fold.content
    if content in failed:
        content = _highest_other(connection, tables, key, failed)
    return content if content and standing.wants(content) else None


def oldest_wanted(connection: Connection, tables: Tables, key: str, above: str) -> tuple[Position, float]:
    """The position and time of the first upsert above a content."""
    history = tables.history.c
    position = (history.epoch, history.partition, history.offset)
    later = (history.key == key, history.rank >= rank_of(above), history.content > above)
    row = connection.execute(
        sa.select(*position, history.logged_at).where(*later).order_by(*position).limit(1)
    ).one()
    return Position(*row[:3]), row[3]


def _highest_other(connection: Connection, tables: Tables, key: str, failed: Container[str]) -> str | None:
    history = tables.history.c
    upserts = sa.select(history.content).where(
        history.key == key, history.content != "", history.outcome != "dropped"
    )
    with connection.scalars(upserts.order_by(history.rank.desc(), history.content.desc())) as contents:
        return next((content for content in contents if content not in failed), None)
