"""Sets OpenTelemetry up. The SDK is imported only here, and only once something will read from it."""

from __future__ import annotations

import os
import threading
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal

from kappadex.schema.errors import BadInput

if TYPE_CHECKING:
    from prometheus_client import Metric

Signal = Literal["metrics", "traces"]

_EXPORTERS = {
    "metrics": ("metric_exporter", "OTLPMetricExporter"),
    "traces": ("trace_exporter", "OTLPSpanExporter"),
}
_PROTOCOLS = {"http/protobuf": "http", "grpc": "grpc"}


@cache
def start_sdk(*, standing: bool) -> Sdk | None:
    """Once a process. What is counted before this is lost. Short work needs the SDK only to export."""
    if _variable("OTEL_SDK_DISABLED").lower() == "true":
        return None
    metric_exporter, span_exporter = _exporter("metrics"), _exporter("traces")
    return Sdk(metric_exporter, span_exporter) if standing or metric_exporter or span_exporter else None


class Sdk:
    def __init__(self, metric_exporter: Any, span_exporter: Any) -> None:
        from opentelemetry import metrics, trace
        from opentelemetry.exporter.prometheus import PrometheusMetricReader
        from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
        from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from prometheus_client import CollectorRegistry

        from kappadex.telemetry.instruments import start_at_zero

        ours = Resource.create({"service.name": "kappadex", "service.version": version("kappadex")})
        resource = ours.merge(OTELResourceDetector().detect())
        self._registry, self._collecting = CollectorRegistry(), threading.Lock()
        readers: list[MetricReader] = [
            PrometheusMetricReader(True, scope_info_enabled=False, registry=self._registry)
        ]
        if metric_exporter:
            readers.append(PeriodicExportingMetricReader(metric_exporter))
        meters = MeterProvider(readers, resource, AlwaysOffExemplarFilter(), shutdown_on_exit=False)
        metrics.set_meter_provider(meters)
        self._providers: list[Any] = [meters]
        if span_exporter:
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor

            tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
            tracers.add_span_processor(BatchSpanProcessor(span_exporter))
            trace.set_tracer_provider(tracers)
            self._providers.append(tracers)
        start_at_zero()

    def collect(self) -> list[Metric]:
        with self._collecting:  # the reader would hand one caller's metrics to another
            return list(self._registry.collect())

    def prometheus_text(self) -> bytes:
        from prometheus_client import generate_latest

        return generate_latest(self)

    def shutdown(self) -> None:
        """Sends what is left."""
        for provider in self._providers:
            provider.shutdown()


def _exporter(signal: Signal) -> Any:
    """None unless the environment asks for one. The exporter reads its other variables itself."""
    name = f"OTEL_{signal.upper()}_EXPORTER"
    chosen, endpoint = _variable(name).lower(), _otlp(signal, "ENDPOINT")
    if chosen not in ("", "otlp", "none"):
        raise BadInput(f"{name} is `{chosen}`, which kappadex lacks.", hint="Set it to otlp or none.")
    if chosen == "none" or not (chosen or endpoint):
        return None
    protocol = _otlp(signal, "PROTOCOL") or (
        "grpc" if endpoint.rstrip("/").endswith(":4317") else "http/protobuf"
    )
    if protocol not in _PROTOCOLS:
        raise BadInput(
            f"kappadex lacks the OTLP protocol `{protocol}`.",
            hint="Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or grpc.",
        )
    module, exporter = _EXPORTERS[signal]
    return getattr(
        import_module(f"opentelemetry.exporter.otlp.proto.{_PROTOCOLS[protocol]}.{module}"), exporter
    )()


def _otlp(signal: Signal, setting: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{setting}") or _variable(
        f"OTEL_EXPORTER_OTLP_{setting}"
    )


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
