"""Operations on parked documents and events."""

import sqlalchemy as sa

from kappadex.projections.catalog.due import make_due
from kappadex.projections.catalog.failures import count_failed
from kappadex.projections.catalog.generations import get_generation
from kappadex.projections.catalog.statements import change
from kappadex.projections.catalog.tables import parked_events
from kappadex.projections.index import Index
from kappadex.schema.fold import rank_of, version_of
from kappadex.schema.positions import Position
from kappadex.schema.reports import Done, FailedDocument, FailedEvent, Failures, moment
from kappadex.schema.requests import ListFailures, Nothing, SelectFailures
from kappadex.service.grants import Grant


def list_failures(index: Index, grant: Grant, request: ListFailures) -> Failures:
    with index.catalog.read() as connection:
        tables = get_generation(connection, request.generation).tables
        entities, failures = tables.entities.c, tables.failures.c
        identity = entities.tenant, entities.source, entities.entity_id
        query = sa.select(*identity, tables.failures).where(failures.key == entities.key)
        documents = [
            FailedDocument(**row._asdict() | {"at": moment(row.at)}, version=version_of(rank_of(row.content)))
            for row in connection.execute(
                query.order_by(*identity, failures.content.desc()).limit(request.limit)
            )
        ]
        parked = (
            sa.select(parked_events)
            .where(parked_events.c.dismissed == 0)
            .order_by(*parked_events.primary_key)
        )
        events = [
            FailedEvent(position=str(Position(*row[:3])), reason=row.reason, at=moment(row.at))
            for row in connection.execute(parked.limit(request.limit))
        ]
        return Failures(documents=documents, events=events, total=count_failed(connection, tables))


def retry_failures(index: Index, grant: Grant, request: SelectFailures) -> Done:
    with index.catalog.write() as connection:
        tables = get_generation(connection, request.generation).tables
        entities = tables.entities.c
        chosen = sa.select(entities.key).where(entities.key.in_(sa.select(tables.failures.c.key)))
        for column, value in (entities.source, request.source), (entities.entity_id, request.entity_id):
            chosen = chosen if value is None else chosen.where(column == value)
        keys = connection.scalars(chosen).all()
        change(connection, tables.failures.c.key, keys, retry=1)
        make_due(connection, tables, keys)
    index.pulse.beat()
    return Done(message=f"Documents that will be tried again: {len(keys):,}.")


def dismiss_events(index: Index, grant: Grant, request: Nothing) -> Done:
    """A malformed event cannot be mended, since the log is permanent. Its producer sends it again."""
    with index.catalog.write() as connection:
        count = connection.execute(
            parked_events.update().where(parked_events.c.dismissed == 0).values(dismissed=1)
        ).rowcount
    return Done(message=f"Malformed events dismissed: {count:,}.")
