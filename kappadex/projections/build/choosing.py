"""Which version of an entity to build."""

from collections.abc import Container
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.documents import Document, load_documents
from kappadex.projections.catalog.entities import load_entities
from kappadex.projections.catalog.erasures import erase_floors
from kappadex.projections.catalog.failures import Failure, load_failures
from kappadex.projections.catalog.tables import Tables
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
    documents = load_documents(connection, tables, keys)
    failures = load_failures(connection, tables, keys)
    floors = erase_floors(connection, keys)
    standings = {}
    for key, (entity, fold) in load_entities(connection, tables, keys).items():
        if key in floors:
            fold = fold._replace(erase_floor=max(fold.erase_floor, floors[key]))
        standings[key] = Standing(entity, fold, documents.get(key), failures.get(key, {}))
    return standings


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
