"""The HTTP application."""

from fastapi import FastAPI

from kappadex.api.dashboard import add_dashboard_routes
from kappadex.api.documents import add_document_routes
from kappadex.api.errors import ERROR_RESPONSES, add_error_handlers
from kappadex.api.guard import Guard
from kappadex.api.metrics import TELEMETRY, add_metrics_route, add_tracing
from kappadex.api.routes import Runner, add_operation_routes
from kappadex.projections.index import Index
from kappadex.schema.errors import Outage


def make_app(index: Index, admin_secrets: list[str]) -> FastAPI:
    app = FastAPI(
        title="kappadex",
        version="1",
        summary="Keeps a Chroma index true to changing documents.",
        responses=ERROR_RESPONSES,
        docs_url=None,  # these pages load their scripts from another host
        redoc_url=None,
        redirect_slashes=False,
        telemetry=TELEMETRY,
    )
    runner = Runner(index)
    add_document_routes(app, runner)
    add_operation_routes(app, runner)
    add_metrics_route(app, runner)
    add_dashboard_routes(app, runner)
    add_error_handlers(app)
    app.add_middleware(Guard, index=index, admin_secrets=admin_secrets)
    add_tracing(app)

    @app.get("/healthz", summary="Whether the process answers searches")
    async def healthz() -> dict[str, str]:
        if not index.ready.is_set():
            raise Outage("kappadex is still catching up with the log.")
        return {"status": "ok"}

    return app
