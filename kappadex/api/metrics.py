"""`/metrics`, and what a request adds to metrics and traces."""

from contextlib import suppress
from ipaddress import ip_address

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response
from fastapi.telemetry import TelemetryConfig
from opentelemetry import trace
from starlette.types import ASGIApp, Receive, Scope, Send

from kappadex.api.routes import Runner
from kappadex.schema.errors import Unauthorized
from kappadex.service.observing import prometheus_text

_POLLED = {"/healthz", "/metrics", "/v1/status", "/v1/curves"}

TELEMETRY = TelemetryConfig(
    auto_configure=False, logs=False, operation_spans=False, exclude=lambda scope: scope["path"] in _POLLED
)
"""FastAPI itself times each request and gives it a span, under the caller's `traceparent`."""


def add_tracing(app: FastAPI) -> None:
    """Call it after every other middleware is added, so that it sees the requests that they refuse."""
    app.add_middleware(_without_names)


def _without_names(app: ASGIApp) -> ASGIApp:
    """Paths and queries name documents, tenants and people. The span keeps the route."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        if (span := trace.get_current_span()).is_recording():
            span.set_attributes({"url.path": "REDACTED", "url.query": "REDACTED"})
        await app(scope, receive, send)

    return call


def add_metrics_route(app: FastAPI, runner: Runner) -> None:
    threads = CapacityLimiter(4)

    @app.get("/metrics", summary="Metrics in Prometheus's text format", response_class=_Exposition)
    async def metrics(http: Request) -> Response:
        """Needs the scope `metrics`, or no key at all on loopback."""
        if grant := http.scope.get("grant"):
            grant.require("metrics")
        elif not _local(runner.index.settings.api.host, http):
            raise Unauthorized("The metrics need a key.", hint="Send `Authorization: Bearer KEY`.")
        return _Exposition(await to_thread.run_sync(prometheus_text, runner.index, limiter=threads))


class _Exposition(Response):
    media_type = "text/plain; version=0.0.4"


def _local(listening_on: str, http: Request) -> bool:
    """Not through a proxy either, nor under a web page's name that resolves to this machine."""
    proxied = "forwarded" in http.headers or "x-forwarded-for" in http.headers
    with suppress(ValueError):
        hosts = listening_on, http.url.hostname or ""
        return not proxied and all(host == "localhost" or ip_address(host).is_loopback for host in hosts)
    return False
