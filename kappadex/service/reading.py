"""Operations that read documents. To a caller who may not read one, it does not exist."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.build.choosing import Standing, load_standings
from kappadex.projections.catalog.documents import load_place
from kappadex.projections.catalog.entities import Folded, folded_of, load_readers
from kappadex.projections.catalog.generations import get_generation
from kappadex.projections.catalog.statements import Row, find
from kappadex.projections.catalog.tables import Tables
from kappadex.projections.index import Index
from kappadex.projections.search.gate import may_know, may_read
from kappadex.projections.search.waiting import await_writes
from kappadex.schema.answers import Answer, Caller, Live, Search, Wait, Writes
from kappadex.schema.entities import Entity
from kappadex.schema.errors import NotFound, Outage
from kappadex.schema.fold import rank_of, revision_of, version_of
from kappadex.schema.positions import Position, decode_token
from kappadex.schema.reports import ChunkView, DocumentView, Exported, History, HistoryEntry, moment
from kappadex.schema.requests import InGeneration, ListHistory, OfEntity
from kappadex.service.grants import Grant
from kappadex.service.query_log import log_query

_READY_SECONDS = 30


def await_ready(index: Index) -> None:
    """A delete that was logged while kappadex was stopped has to hold from the first answer."""
    if not index.ready.wait(_READY_SECONDS):
        raise Outage("kappadex is still catching up with the log.", hint="Try again shortly.")


def search(index: Index, grant: Grant, request: Search) -> Answer:
    from kappadex.projections.search import searching

    caller = grant.caller(request.tenant, request.principals)
    await_ready(index)
    live = _ask_live(index, request.query, caller)
    answer = searching.search(index, request, caller)
    if index.settings.query_log.enabled:
        log_query(index, grant, caller, answer)
    answer.live = live()
    return answer


def _ask_live(index: Index, query: str, caller: Caller) -> Callable[[], list[Live]]:
    if not index.settings.live:
        return list
    from kappadex.service.live import ask_live

    return ask_live(index.settings.live, query, caller)


def wait(index: Index, grant: Grant, request: Wait) -> Writes:
    caller = grant.caller(request.tenant, request.principals)
    await_ready(index)
    return await_writes(index, decode_token(request.after), caller, request.wait_seconds)


def find_standing(
    index: Index, connection: Connection, tables: Tables, entity: Entity, caller: Caller
) -> Standing:
    standing = load_standings(connection, tables, [entity.key]).get(entity.key)
    if standing is None or not may_know(index.settings, caller, Folded(entity, standing.fold)):
        raise NotFound(f"There is no document {entity.entity_id} in the source {entity.source}.")
    return standing


def get_document(index: Index, grant: Grant, request: OfEntity) -> DocumentView:
    entity = grant.entity(index.settings, request)
    caller = grant.caller(entity.tenant)
    await_ready(index)
    with index.catalog.read() as connection:
        tables = get_generation(connection).tables
        _, fold, document, failures = find_standing(index, connection, tables, entity, caller)
        if not fold.allows(fold.content):
            raise NotFound(f"There is no document {entity.entity_id} in the source {entity.source}.")
        view = DocumentView(**entity._asdict(), state="accepted", version=version_of(rank_of(fold.content)))
        if failure := failures.get(fold.content):
            view.state, view.reason = "accepted" if failure.retry else "failed", failure.reason
            view.attempts = failure.attempts
        if grant.admin and fold.readers is not None:
            view.acl = list(fold.readers)
        if document and may_read(
            connection, index.settings, tables, caller, Folded(entity, fold), document.content
        ):
            view.state = "published" if document.content == fold.content else view.state
            view.published_version = version_of(rank_of(document.content))
            view.title, view.metadata = orjson.loads(document.title), orjson.loads(document.metadata)
            view.chunks = [
                ChunkView(
                    chunk_id=c.chunk_id, text=c.text.decode(), start=c.start, end=c.end, **load_place(c.place)
                )
                for c in _chunks(connection, tables, [entity.key])[entity.key]
            ]
        return view


def history(index: Index, grant: Grant, request: ListHistory) -> History:
    entity = grant.entity(index.settings, request)
    await_ready(index)
    with index.catalog.read() as connection:
        tables = get_generation(connection).tables
        standing = find_standing(index, connection, tables, entity, grant.caller(entity.tenant))
        events = tables.history.c
        newest = (column.desc() for column in (events.rank, events.epoch, events.partition, events.offset))
        query = (
            sa.select(tables.history).where(events.key == entity.key).order_by(*newest).limit(request.limit)
        )
        entries = [_entry(row, standing, grant.admin) for row in connection.execute(query)]
    return History(**entity._asdict(), events=entries)


def export(index: Index, grant: Grant, request: InGeneration) -> Iterator[Exported]:
    """One snapshot, in the order of tenant, source and id. The live floors and readers hold here too."""
    with index.catalog.read() as connection:
        tables, live = (
            get_generation(connection, request.generation).tables,
            get_generation(connection).tables,
        )
        entities, documents = live.entities.c, tables.documents.c
        query = sa.select(live.entities, documents.content.label("published"), documents.metadata)
        query = query.where(documents.key == entities.key).order_by(
            entities.tenant, entities.source, entities.entity_id
        )
        for rows in connection.execute(query, execution_options={"yield_per": 100}).partitions(100):
            chunks = _chunks(connection, tables, [row.key for row in rows])
            for row in rows:
                entity, fold = folded_of(row)
                if fold.allows(row.published):
                    yield Exported(
                        **entity._asdict(),
                        version=version_of(rank_of(row.published)),
                        acl=None if fold.readers is None else list(fold.readers),
                        metadata=orjson.loads(row.metadata),
                        chunks=[chunk.text.decode() for chunk in chunks[row.key]],
                    )


def _chunks(connection: Connection, tables: Tables, keys: list[str]) -> dict[str, list[Row]]:
    chunks: dict[str, list[Row]] = defaultdict(list)
    for row in sorted(find(connection, tables.chunks.c.key, keys), key=lambda row: (row.start, row.end)):
        if row.published:
            chunks[row.key].append(row)
    return chunks


def _entry(row: Row, standing: Standing, admin: bool) -> HistoryEntry:
    failure, readers = standing.failures.get(row.content), load_readers(row.readers)
    return HistoryEntry(
        version=version_of(row.rank),
        revision=revision_of(row.rank),
        op=row.op,
        outcome=_outcome(row, standing),
        failure=failure.reason if failure else None,
        acl=list(readers) if admin and readers is not None else None,
        occurred_at=moment(row.occurred_at),
        logged_at=moment(row.logged_at),
        actor=row.actor,
        reason=row.reason,
        position=str(Position(row.epoch, row.partition, row.offset)),
    )


def _outcome(row: Row, standing: Standing) -> str:
    """What the event did on arrival or, for an upsert that counted, what has become of its content."""
    if row.content and standing.fold.erased(row.content):
        return "erased"
    if row.outcome != "applied" or not row.content:
        return str(row.outcome)
    if standing.document and standing.document.content == row.content:
        return "published"
    if not standing.fold.allows(row.content):
        return "deleted"
    if row.content in standing.failures:
        return "failed"
    return "pending" if row.content == standing.fold.content else "superseded"
