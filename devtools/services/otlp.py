"""An OTLP receiver on loopback, over gRPC and HTTP, built on OpenTelemetry's own protocol stubs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from devtools.services.process import HOST


class _Signal:
    def __init__(self, request: Any, response: Any) -> None:
        self.request, self._response = request, response
        self.received: list[Any] = []

    def Export(self, request: Any, context: object = None) -> Any:
        self.received.append(request)
        return self._response()


class OtlpReceiver:
    def __enter__(self) -> Self:
        traces, metrics = trace_service_pb2, metrics_service_pb2
        self.traces = _Signal(traces.ExportTraceServiceRequest, traces.ExportTraceServiceResponse)
        self.metrics = _Signal(metrics.ExportMetricsServiceRequest, metrics.ExportMetricsServiceResponse)
        signals = {"/v1/traces": self.traces, "/v1/metrics": self.metrics}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                signal = signals[self.path]
                signal.Export(signal.request.FromString(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.send_header("Content-Type", "application/x-protobuf")
                self.end_headers()

            def log_message(self, *_: Any) -> None:
                pass

        self._http = ThreadingHTTPServer((HOST, 0), Handler)
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        self._grpc = grpc.server(ThreadPoolExecutor(2))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self.traces, self._grpc)
        metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(self.metrics, self._grpc)
        self._ports = {
            "grpc": self._grpc.add_insecure_port(f"{HOST}:0"),
            "http/protobuf": self._http.server_port,
        }
        self._grpc.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._grpc.stop(0).wait()
        self._http.shutdown()
        self._http.server_close()

    def environment(self, protocol: str = "http/protobuf") -> dict[str, str]:
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{HOST}:{self._ports[protocol]}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        }

    def spans(self) -> list[Any]:
        resources = (each for request in self.traces.received for each in request.resource_spans)
        return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]

    def points(self, name: str) -> dict[str, Any]:
        """The metric's points in the last export, by their attributes' values."""
        scopes = self.metrics.received[-1].resource_metrics[0].scope_metrics
        (metric,) = (metric for scope in scopes for metric in scope.metrics if metric.name == name)
        points = getattr(metric, metric.WhichOneof("data")).data_points
        return {",".join(each.value.string_value for each in point.attributes): point for point in points}
