"""The dashboard. Its files hold no data; the page asks for a key and calls /v1 with it."""

from importlib.resources import files

from fastapi import FastAPI, Request, Response

from kappadex.api.routes import Runner
from kappadex.schema.errors import NotFound
from kappadex.schema.requests import Nothing
from kappadex.service.observing import curves

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def add_dashboard_routes(app: FastAPI, runner: Runner) -> None:
    """They serve the page alone, so they stay out of the OpenAPI description."""
    static = {file.name: file.read_bytes() for file in (files("kappadex.api") / "static").iterdir()}

    @app.get("/static/{name}", include_in_schema=False)
    async def file(name: str) -> Response:
        if name not in static:
            raise NotFound("The dashboard has no such file.")
        return Response(static[name], headers=_HEADERS, media_type=_MEDIA_TYPES[name.rpartition(".")[2]])

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return await file("index.html")

    @app.get("/v1/grant", include_in_schema=False)
    async def grant(http: Request) -> Response:
        return Response(http.scope["grant"].model_dump_json(), media_type="application/json")

    @app.get("/v1/curves", include_in_schema=False)
    async def recent(http: Request) -> Response:
        return await runner.run(http, "admin", curves, Nothing())
