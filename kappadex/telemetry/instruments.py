"""What the flows count and trace. Does nothing until `run` sets OpenTelemetry up."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from opentelemetry import metrics, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

FRESHNESS_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600)
EMBEDDER_OUTCOMES = ("ok", "throttled", "error")
_DOCUMENT_OUTCOMES = ("published", "coalesced", "stale", "repeat", "dropped", "conflict", "failed")

_meter = metrics.get_meter("kappadex")
_tracer = trace.get_tracer("kappadex")
_propagator = TraceContextTextMapPropagator()
_documents = _meter.create_counter("kappadex.documents", description="Document versions by outcome.")
_chunks = _meter.create_counter("kappadex.cache.lookups", description="Chunks that needed a vector.")
_tokens = _meter.create_counter("kappadex.tokens", description="Tokens embedded, and saved by the cache.")
_requests = _meter.create_counter(
    "kappadex.embedder.requests", description="Calls to the embedding model, by outcome."
)
_freshness = _meter.create_histogram(
    "kappadex.freshness",
    unit="s",
    description="From a source's change to its effect on searches.",
    explicit_bucket_boundaries_advisory=FRESHNESS_BOUNDS,
)


def start_at_zero() -> None:
    """Prometheus sees no increase in a series that appears with its first failures already counted."""
    count_documents(dict.fromkeys(_DOCUMENT_OUTCOMES, 0))
    for cached in True, False:
        count_vectors(cached=cached, chunks=0, tokens=0)
    for outcome in EMBEDDER_OUTCOMES:
        count_request(outcome, 0)


def count_request(outcome: str, count: int = 1) -> None:
    _requests.add(count, {"outcome": outcome})


def count_documents(outcomes: Mapping[str, int]) -> None:
    for outcome, count in outcomes.items():
        _documents.add(count, {"outcome": outcome})


def count_vectors(*, cached: bool, chunks: int, tokens: int) -> None:
    _chunks.add(chunks, {"outcome": "hit" if cached else "miss"})
    _tokens.add(tokens, {"outcome": "saved" if cached else "embedded"})


def record_freshness(kind: str, changed_at: Iterable[float]) -> None:
    """`kind` is edit, delete or revocation."""
    now, attributes = time.time(), {"kind": kind}
    for moment in changed_at:
        _freshness.record(max(0.0, now - moment), attributes)


@contextmanager
def trace_append(source: str, changes: int) -> Iterator[str | None]:
    """Gives the events their traceparent. It is a step of the request's trace, and starts a source's."""
    attributes: dict[str, str | int] = {"kappadex.source": source, "kappadex.changes": changes}
    with _tracer.start_as_current_span(
        "append",
        kind=trace.SpanKind.PRODUCER,
        attributes=attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        carrier: dict[str, str] = {}
        if span.is_recording():
            _propagator.inject(carrier)
        yield carrier.get("traceparent")


def trace_step(name: str, traceparents: Iterable[str | None], started_at: float) -> None:
    """Add a step that ends now to each of the traces."""
    for traceparent in set(traceparents):
        if traceparent:
            parent = _propagator.extract({"traceparent": traceparent})
            _tracer.start_span(name, parent, start_time=int(started_at * 1e9)).end()
