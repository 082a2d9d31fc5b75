"""Each call, written once: it describes a request, and the sync or the async client sends it.

Ids travel in bodies and query strings, never in a path, where clients and proxies would rewrite `..` and `//`.
"""

from __future__ import annotations

import base64
import uuid
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

from pydantic import BaseModel

from kappadex.schema import limits
from kappadex.schema.answers import Answer, Hit, Reconciled, Search, Wait, Writes
from kappadex.schema.changes import Change
from kappadex.schema.derived import CheckCitations, Citation, Citations, FeedPage, ReadFeed
from kappadex.schema.reports import DocumentView, History, Status, Written
from kappadex.schema.requests import ListHistory, OfEntity, Reconcile, Revert
from kappadex.schema.validation import validate

if TYPE_CHECKING:
    from kappadex.client.clients import AsyncClient, Client

P = ParamSpec("P")
R = TypeVar("R", bound=BaseModel)


@dataclass
class Request(Generic[R]):
    """Safe to send more than once."""

    method: str
    path: str
    fields: Any
    answer: type[R]
    wait_seconds: float = 0


class Call(Generic[P, R]):
    """A method that returns the answer on a `Client`, and a coroutine on an `AsyncClient`."""

    def __init__(self, describe: Callable[P, Request[R]]) -> None:
        self._describe = describe

    @overload
    def __get__(self, client: Client, owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: AsyncClient, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        @wraps(self._describe)
        def method(*args: P.args, **kwargs: P.kwargs) -> Any:
            return client.send(self._describe(*args, **kwargs))

        return method


class Audit(TypedDict, total=False):
    tenant: str
    event_id: str
    actor: str
    reason: str


class Stamp(Audit, total=False):
    version: int
    occurred_at: datetime


class Upsert(Stamp, total=False):
    media_type: str
    metadata: Mapping[str, Any]
    acl: Sequence[str]


class Reader(TypedDict, total=False):
    tenant: str | None
    principals: Sequence[str] | None


class SearchOptions(Reader, total=False):
    k: int
    where: Mapping[str, Any] | None
    one_per_document: bool
    after: str | None
    wait_seconds: float
    generation: int | None


def write(changes: Iterable[Change | Mapping[str, Any]]) -> Request[Written]:
    """Append a batch. If one change is wrong, none is appended."""
    return Request("POST", "changes", [_once(_dump(Change, change)) for change in changes], Written)


def put(source: str, entity_id: str, content: str | bytes, **options: Unpack[Upsert]) -> Request[Written]:
    """Add or replace a document. Bytes need a `media_type`."""
    body = {"text": content} if isinstance(content, str) else {"content_base64": base64.b64encode(content)}
    return write([{"source": source, "entity_id": entity_id, **body, **options}])


def delete(source: str, entity_id: str, **options: Unpack[Stamp]) -> Request[Written]:
    """Delete a document."""
    return write([{"source": source, "entity_id": entity_id, "op": "delete", **options}])


def set_readers(
    source: str, entity_id: str, acl: Sequence[str], **options: Unpack[Stamp]
) -> Request[Written]:
    """Replace a document's readers: `[]` is nobody, `["*"]` the whole tenant."""
    return write([{"source": source, "entity_id": entity_id, "op": "acl", "acl": acl, **options}])


def revert(source: str, entity_id: str, to: str | None = None, **options: Unpack[Audit]) -> Request[Written]:
    """Append an old revision again; by default, the content before this one."""
    fields = _dump(Revert, {"source": source, "entity_id": entity_id, "to": to, **options})
    return Request("POST", "revert", _once(fields), Written)


def reconcile(
    source: str,
    documents: Mapping[str, int | None],
    *,
    listed_at: datetime,
    delete_extras: bool = False,
    tenant: str | None = None,
) -> Request[Reconciled]:
    """Compare all of a producer's ids and versions, as of `listed_at`, with the index."""
    fields = {"source": source, "documents": documents, "listed_at": listed_at, "tenant": tenant}
    return Request(
        "POST", "reconcile", _dump(Reconcile, fields | {"delete_extras": delete_extras}), Reconciled
    )


def get(source: str, entity_id: str, *, tenant: str | None = None) -> Request[DocumentView]:
    """A document and its indexing state."""
    fields = _dump(OfEntity, {"source": source, "entity_id": entity_id, "tenant": tenant})
    return Request("GET", "document", fields, DocumentView)


def history(source: str, entity_id: str, *, tenant: str | None = None, limit: int = 1000) -> Request[History]:
    """A document's events, highest version first."""
    fields = _dump(ListHistory, {"source": source, "entity_id": entity_id, "tenant": tenant, "limit": limit})
    return Request("GET", "history", fields, History)


def search(query: str, **options: Unpack[SearchOptions]) -> Request[Answer]:
    """Give a write's token as `after` to see that write."""
    fields = _dump(Search, {"query": query, **options})
    return Request("POST", "search", fields, Answer, options.get("wait_seconds", 0))


def wait(token: str, wait_seconds: float = limits.WAIT_SECONDS, **reader: Unpack[Reader]) -> Request[Writes]:
    """Wait until a token's writes are searchable. The answer lists those that are not."""
    fields = _dump(Wait, {"after": token, "wait_seconds": wait_seconds, **reader})
    return Request("POST", "wait", fields, Writes, wait_seconds)


def feed(
    cursor: str | None = None, *, wait_seconds: float = 0, limit: int = 1000, **reader: Unpack[Reader]
) -> Request[FeedPage]:
    """What became visible or hidden since the cursor."""
    fields = _dump(ReadFeed, {"cursor": cursor, "wait_seconds": wait_seconds, "limit": limit, **reader})
    return Request("POST", "feed", fields, FeedPage, wait_seconds)


def check_citations(
    citations: Iterable[Hit | Citation | Mapping[str, Any]], **reader: Unpack[Reader]
) -> Request[Citations]:
    """Whether a search would still show these revisions. Takes hits, also as they were saved in JSON."""
    given: list[dict[str, Any]] = [dict(each) for each in citations]
    cited = [{name: each.get(name) for name in Citation.model_fields} for each in given]
    return Request("POST", "citations", _dump(CheckCitations, {"citations": cited, **reader}), Citations)


def status() -> Request[Status]:
    """How the index stands. Needs an admin key."""
    return Request("GET", "status", {}, Status)


class Calls:
    write = Call(write)
    put = Call(put)
    delete = Call(delete)
    set_readers = Call(set_readers)
    revert = Call(revert)
    reconcile = Call(reconcile)
    get = Call(get)
    history = Call(history)
    search = Call(search)
    wait = Call(wait)
    feed = Call(feed)
    check_citations = Call(check_citations)
    status = Call(status)


def _dump(model: type[BaseModel], fields: Any) -> dict[str, Any]:
    """Only what was given, since the server's defaults depend on the key."""
    dumped = validate(model, fields).model_dump(mode="json", exclude_unset=True)
    return {name: value for name, value in dumped.items() if value is not None}


def _once(fields: dict[str, Any]) -> dict[str, Any]:
    """A change without a version needs an id, or a retry could undo a later write."""
    return fields if "version" in fields else {"event_id": uuid.uuid4().hex} | fields
