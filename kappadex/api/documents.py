"""The routes that take changes, and those that name a document in their path."""

from typing import Annotated, Any

from fastapi import Body, FastAPI, Query, Request, Response
from pydantic import Field
from starlette.convertors import PathConvertor, register_url_convertor

from kappadex.api.routes import EXPLAINED, KEYED, Runner
from kappadex.schema import limits
from kappadex.schema.changes import Change, Content, Stamp
from kappadex.schema.entities import EntityId, Name, SourceName
from kappadex.schema.reports import DocumentView, Written
from kappadex.schema.requests import OfEntity
from kappadex.schema.validation import validate
from kappadex.service.reading import get_document
from kappadex.service.writing import write

_PATH = "/v1/documents/{source}/{entity_id:entity_id}"
_WRITES: dict[str, Any] = {"response_model": Written, "status_code": 202, "dependencies": KEYED}


class _AnyId(PathConvertor):
    regex = "(?s:.*)"  # Starlette's own drops a line end at the end, and so names another document


register_url_convertor("entity_id", _AnyId())


class Put(Content, Stamp, defer_build=False):
    """A document's new version."""


class Delete(Stamp, defer_build=False):
    version: Annotated[int, Field(ge=0, le=limits.VERSION)] | None = None


def add_document_routes(app: FastAPI, runner: Runner) -> None:
    @app.post("/v1/changes", summary="Append changes", **_WRITES)
    async def changes(
        http: Request,
        changes: Annotated[list[Change], Field(max_length=limits.BATCH_CHANGES), EXPLAINED, Body()],
    ) -> Response:
        return await runner.run(http, "write", write, changes)

    @app.put(_PATH, summary="Add or replace a document", **_WRITES)
    async def put(
        http: Request, source: SourceName, entity_id: EntityId, body: Annotated[Put, EXPLAINED, Body()]
    ) -> Response:
        change = validate(
            Change, {"source": source, "entity_id": entity_id, **body.model_dump(exclude_unset=True)}
        )
        return await runner.run(http, "write", write, [change])

    @app.delete(_PATH, summary="Delete a document", **_WRITES)
    async def delete(
        http: Request, source: SourceName, entity_id: EntityId, stamp: Annotated[Delete, Query()]
    ) -> Response:
        given = stamp.model_dump(include=set(http.query_params))
        change = validate(Change, {"source": source, "entity_id": entity_id, "op": "delete", **given})
        return await runner.run(http, "write", write, [change])

    @app.get(_PATH, summary="A document and its state", response_model=DocumentView, dependencies=KEYED)
    async def get(
        http: Request, source: SourceName, entity_id: EntityId, tenant: Name | None = None
    ) -> Response:
        return await runner.run(
            http, "read", get_document, OfEntity(source=source, entity_id=entity_id, tenant=tenant)
        )
