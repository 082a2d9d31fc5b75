"""A route for each shared operation."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

from anyio import CapacityLimiter, to_thread
from fastapi import Body, Depends, FastAPI, Query, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ValidationError, WrapValidator

from kappadex.projections.catalog.statements import sliced
from kappadex.projections.index import Index
from kappadex.schema.answers import Wait
from kappadex.schema.derived import ReadFeed
from kappadex.schema.errors import BadInput
from kappadex.schema.reports import Written
from kappadex.schema.requests import InGeneration
from kappadex.schema.validation import explain
from kappadex.service.appending import BULK_CHANGES
from kappadex.service.grants import Grant, Scope
from kappadex.service.operations import OPERATIONS, Operation
from kappadex.service.reading import await_ready, export

KEYED = [Depends(HTTPBearer(auto_error=False))]
"""Documents the key in OpenAPI. The guard checks it."""


def _explained(value: Any, check: Callable[[Any], Any]) -> Any:
    try:
        return check(value)
    except ValidationError as error:
        raise BadInput(f"{explain(error)}.") from error


EXPLAINED = WrapValidator(_explained)
"""For a body. FastAPI would list every problem, which for a million unknown keys takes gigabytes."""


def eager(model: type[BaseModel]) -> Any:
    """For a route's parameter. FastAPI silences a false warning as it builds one, which a deferred build escapes."""
    return type(
        model.__name__, (model,), {"model_config": {"defer_build": False}, "__module__": model.__module__}
    )


class Runner:
    """Each scope has threads of its own, and so have long polls: what waits holds up no search or revocation."""

    def __init__(self, index: Index) -> None:
        self.index = index
        self._threads = {
            "read": CapacityLimiter(256),
            "poll": CapacityLimiter(256),
            "write": CapacityLimiter(64),
            "admin": CapacityLimiter(32),
        }

    async def run(
        self, http: Request, scope: Scope, function: Callable[..., BaseModel], request: object
    ) -> Response:
        grant: Grant = http.scope["grant"]
        grant.require(scope)
        bulk = isinstance(request, list) and len(request) > BULK_CHANGES
        if scope != "admin" and not bulk and not isinstance(request, ReadFeed | Wait):
            self.index.foreground.note()

        def call() -> Response:
            report = function(self.index, grant, request)
            return Response(
                report.model_dump_json(),
                202 if isinstance(report, Written) else 200,
                None,
                "application/json",
            )

        threads = self._threads["poll" if isinstance(request, ReadFeed | Wait) else scope]
        return await to_thread.run_sync(call, limiter=threads)


class _Export(InGeneration, defer_build=False):
    pass


def add_operation_routes(app: FastAPI, runner: Runner) -> None:
    for name, operation in OPERATIONS.items():
        _add(app, runner, name, operation)

    @app.get(
        "/v1/export",
        summary="A JSON line for each published document",
        dependencies=KEYED,
        response_class=_Lines,
    )
    def export_documents(http: Request, request: Annotated[_Export, Query()]) -> Response:
        http.scope["grant"].require("admin")
        await_ready(runner.index)
        runner.index.generation(request.generation)
        return _Lines(_lines(export(runner.index, http.scope["grant"], request)))


def _add(app: FastAPI, runner: Runner, name: str, operation: Operation) -> None:
    function, request_model, report_model = operation.load()
    request_model = eager(request_model)

    async def endpoint(http: Request, request: Any = None) -> Response:
        return await runner.run(http, operation.scope, function, request or request_model())

    if required := any(field.is_required() for field in request_model.model_fields.values()):
        endpoint.__defaults__ = None
    if operation.method == "GET":
        endpoint.__annotations__["request"], endpoint.__defaults__ = Annotated[request_model, Query()], None
    else:
        endpoint.__annotations__["request"] = Annotated[
            request_model if required else request_model | None, EXPLAINED, Body()
        ]
    app.add_api_route(
        operation.path,
        endpoint,
        methods=[operation.method],
        operation_id=name.replace(" ", "_").replace("-", "_"),
        summary=operation.summary,
        description=f"Needs the scope `{operation.scope}`.",
        response_model=report_model,
        status_code=202 if report_model is Written else 200,
        dependencies=KEYED,
    )


class _Lines(StreamingResponse):
    media_type = "application/x-ndjson"


def _lines(reports: Iterator[BaseModel]) -> Iterator[str]:
    for page in sliced(reports, 100):
        yield "".join(report.model_dump_json() + "\n" for report in page)
