"""For the holders of derived data: the feed of changes, and the check of citations."""

import hmac
import time
from typing import Literal

import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.entities import Folded, load_entities, load_readers
from kappadex.projections.catalog.facts import get_fact
from kappadex.projections.catalog.feed import last_sequence
from kappadex.projections.catalog.generations import get_generation
from kappadex.projections.catalog.statements import Row, among, fetch, find
from kappadex.projections.catalog.tables import feed
from kappadex.projections.index import Index
from kappadex.projections.search.gate import may_know, may_read
from kappadex.schema.answers import Caller
from kappadex.schema.derived import CheckCitations, Citations, FeedPage, Notice, ReadFeed
from kappadex.schema.entities import Entity
from kappadex.schema.fold import rank_for, rank_of, revision_of
from kappadex.schema.reports import moment
from kappadex.schema.settings import Settings
from kappadex.service.grants import Grant
from kappadex.service.reading import await_ready

_REST_SECONDS = 0.05
"""Between two looks of a long poll, however busy the catalog is."""
_SCAN_ROWS = 10_000


def read_feed(index: Index, grant: Grant, request: ReadFeed) -> FeedPage:
    """A long poll is ended only by a notice that the caller may see."""
    caller, cursor = _overseer(grant, request.tenant, request.principals), request.cursor or ""
    await_ready(index)
    deadline = time.monotonic() + request.wait_seconds
    while True:
        seen = index.pulse.count
        with index.catalog.read() as connection:
            page = _page(connection, index.settings, caller, cursor, request.limit)
        left, cursor = deadline - time.monotonic(), page.cursor
        if page.notices or left <= 0 or index.stop.wait(0 if page.more else min(left, _REST_SECONDS)):
            return page
        if not page.more:
            index.pulse.watch(seen, deadline - time.monotonic())


def check_citations(index: Index, grant: Grant, request: CheckCitations) -> Citations:
    """A citation is current while a search by the caller would show that revision."""
    caller = _overseer(grant, request.tenant, request.principals)
    keys = [Entity(caller.tenant, each.source, each.entity_id).key for each in request.citations]
    await_ready(index)
    with index.catalog.read() as connection:
        tables = get_generation(connection).tables
        entities = load_entities(connection, tables, set(keys))
        shown = {
            key: rank_of(content)
            for key, content in find(connection, tables.documents.c.key, entities, "key", "content")
            if may_read(connection, index.settings, tables, caller, entities[key], content)
        }
        # A running count and a later version can read alike, and then a citation may mean the older text.
        history = tables.history.c
        counted = sa.select(history.key, history.rank).where(
            among(history.key), history.rank < rank_for(0), history.content != ""
        )
        versioned = [key for key, rank in shown.items() if rank >= rank_for(0)]
        unclear = {(key, revision_of(rank)) for key, rank in fetch(connection, counted, versioned)}
    current = {(key, revision_of(rank)) for key, rank in shown.items()} - unclear
    states: list[Literal["current", "changed", "gone"]] = [
        "gone" if key not in shown else "current" if (key, citation.revision) in current else "changed"
        for key, citation in zip(keys, request.citations, strict=True)
    ]
    return Citations(current=set(states) <= {"current"}, states=states)


def _overseer(grant: Grant, tenant: str | None, principals: list[str] | None) -> Caller:
    """A key that searches for anyone may hold anyone's answers, so by default it hears of the whole tenant."""
    caller = grant.caller(tenant, principals)
    return caller._replace(reads_all=principals is None and grant.has("impersonate"))


def _page(connection: Connection, settings: Settings, caller: Caller, cursor: str, limit: int) -> FeedPage:
    last, head = last_sequence(connection), cursor.partition(".")[0]
    sequence = int(head) if cursor.isascii() and head.isdecimal() else None
    if (
        sequence is None
        or sequence > last
        or not hmac.compare_digest(cursor, _cursor(connection, settings, caller, sequence))
    ):
        reset = Notice(kind="reset", at=moment(time.time()))
        return FeedPage(notices=[reset], cursor=_cursor(connection, settings, caller, last), more=False)
    if sequence == last:
        return FeedPage(notices=[], cursor=cursor, more=False)
    # The limit counts only what the caller sees, or short pages would count what it does not.
    notices, end, tables = list[Notice](), min(last, sequence + _SCAN_ROWS), get_generation(connection).tables
    while sequence < end and len(notices) < limit:
        following = sa.select(feed).where(feed.c.sequence > sequence).order_by(feed.c.sequence)
        rows = connection.execute(following.limit(1000)).all()
        entities = load_entities(connection, tables, {row.key for row in rows})
        for row in rows:
            sequence = row.sequence
            if notice := _notice(settings, caller, row, entities.get(row.key)):
                notices.append(notice)
            if len(notices) == limit:
                break
    return FeedPage(
        notices=notices, cursor=_cursor(connection, settings, caller, sequence), more=sequence < last
    )


def _cursor(connection: Connection, settings: Settings, caller: Caller, sequence: int) -> str:
    """Sealed with all that gives the number its meaning, so that it is void wherever any of that differs.

    The notice tells a catalog from its own earlier copy, which gives the same numbers to other notices. Readers
    in the configuration change with no notice. And a caller cannot make up a cursor from before it began.
    """
    at = connection.scalar(sa.select(feed.c.at).where(feed.c.sequence == sequence))
    readers = {name: source.acl for name, source in settings.sources.items() if source.uses_readers}
    meaning = sequence, at, caller.tenant, sorted(caller.principals), caller.reads_all, readers
    message = orjson.dumps(meaning, option=orjson.OPT_SORT_KEYS)
    return (
        f"{sequence}.{hmac.digest(get_fact(connection, 'index_id').encode(), message, 'sha256')[:12].hex()}"
    )


def _notice(settings: Settings, caller: Caller, row: Row, folded: Folded | None) -> Notice | None:
    """To a caller who was taken off the readers, the document was deleted then, and nothing happened since."""
    if row.kind == "switch":
        return Notice(kind="switch", at=moment(row.at))
    if folded is None:
        return None
    entity, fold = folded
    if may_know(settings, caller, folded):
        revision = revision_of(row.rank) if row.kind == "publish" else None
        return Notice(kind=row.kind, at=moment(row.at), revision=revision, **entity._asdict())
    before = Folded(entity, fold._replace(readers=load_readers(row.readers)))
    if row.kind == "readers" and may_know(settings, caller, before):
        return Notice(kind="delete", at=moment(row.at), **entity._asdict())
    return None
