"""The query log: who was shown which versions. It holds no text of queries or documents, so none to erase."""

import time

import sqlalchemy as sa

from kappadex.projections.catalog.generations import list_generations
from kappadex.projections.catalog.statements import put
from kappadex.projections.catalog.tables import queries
from kappadex.projections.index import Index
from kappadex.schema.answers import Answer, Caller
from kappadex.schema.derived import ListQueries, LoggedHit, LoggedQuery, Queries
from kappadex.schema.reports import moment
from kappadex.service.grants import Grant


def log_query(index: Index, grant: Grant, caller: Caller, answer: Answer) -> None:
    """Before the answer leaves, so that none is missing from the log."""
    numbers, now = queries.c.number, time.time()
    with index.catalog.write() as connection:
        generation = list_generations(connection).get(answer.generation)
        record = LoggedQuery(
            number=(connection.scalar(sa.select(sa.func.max(numbers))) or 0) + 1,
            at=moment(now),
            key=grant.name,
            tenant=caller.tenant,
            principals=sorted(caller.principals),
            generation=answer.generation,
            spec=generation.record.spec if generation else None,
            hits=[LoggedHit(**dict(hit)) for hit in answer.hits],
        )
        encoded = record.model_dump_json(exclude={"spec": {"embedder": {"probe"}}}).encode()
        put(connection, queries, [(record.number, now, encoded)])
        oldest_kept = sa.select(numbers).where(_kept(index, now)).order_by(numbers).limit(1)
        connection.execute(queries.delete().where(numbers < connection.scalar(oldest_kept)))


def list_queries(index: Index, grant: Grant, request: ListQueries) -> Queries:
    query = sa.select(queries.c.record).where(_kept(index, time.time()))
    if request.before is not None:
        query = query.where(queries.c.number < request.before)
    with index.catalog.read() as connection:
        records = connection.scalars(query.order_by(queries.c.number.desc()).limit(request.limit))
        return Queries(queries=[LoggedQuery.model_validate_json(record) for record in records])


def _kept(index: Index, now: float) -> sa.ColumnElement[bool]:
    return queries.c.at >= now - index.settings.query_log.keep_days * 86400
