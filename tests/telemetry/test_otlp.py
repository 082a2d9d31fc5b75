"""What a real receiver gets."""

import subprocess
import sys

from tests.support.driver import eventually

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def test_a_trace_runs_from_the_caller_to_publication_and_names_nobody(embedded, receiver):
    embedded.environment = receiver.environment("grpc") | {"OTEL_SERVICE_NAME": "handbook"}
    process, api = embedded.serve()
    document = {"text": "退款 takes five days.", "tenant": "acme-corp", "acl": ["mei-lin"]}
    path = "/v1/documents/app/refund-policy"
    token = api.put(path, json=document, headers={"traceparent": f"00-{TRACE}-{CALLER}-01"}).json()["token"]
    asked = {"query": "five days", "tenant": "acme-corp", "principals": ["mei-lin"], "wait_seconds": 30}
    assert api.post("/v1/search", json=asked | {"after": token}).json()["hits"]
    unsampled = {"traceparent": f"00-{'7' * 32}-{CALLER}-00"}
    api.post("/v1/changes", json=[{"source": "app", "entity_id": "other", "text": "x"}], headers=unsampled)
    assert api.get(path, params={"tenant": "acme-corp"}, headers={"Authorization": "no"}).status_code == 401
    api.delete(path, params={"tenant": "acme-corp", "actor": "mei-lin"})
    eventually(lambda: (s := api.get("/v1/status").json())["lag_events"] + s["pending"] == 0)
    process.terminate()
    assert process.wait() == 0

    spans = {span.name: span for span in receiver.spans() if span.trace_id.hex() == TRACE}
    names = {span.span_id.hex(): name for name, span in spans.items()} | {CALLER: "caller"}
    request = "PUT /v1/documents/{source}/{entity_id}"
    assert {name: names[span.parent_span_id.hex()] for name, span in spans.items()} == {
        request: "caller",
        "append": request,
        "accept": "append",
        "publish": "append",
    }
    assert spans["accept"].end_time_unix_nano <= spans["publish"].end_time_unix_nano
    assert not [span for span in receiver.spans() if span.trace_id.hex() == "7" * 32]

    assert receiver.points("kappadex.documents")["published"].as_int == 2
    assert receiver.points("kappadex.index.documents")[""].as_int == 1
    assert {kind: p.count for kind, p in receiver.points("kappadex.freshness").items()} == {
        "edit": 2,
        "delete": 1,
    }
    sent = b"".join(each.SerializeToString() for each in receiver.traces.received + receiver.metrics.received)
    assert b"handbook" in sent
    for private in "退款", "five days", "acme-corp", "mei-lin", "refund-policy", "kdx_":
        assert private.encode() not in sent


def test_a_short_run_sends_its_sources_trace_and_all_its_counts_before_it_exits(embedded, receiver):
    docs = embedded.folder / "docs"
    docs.mkdir()
    for number in range(3):
        (docs / f"{number}.md").write_text(f"Note {number}.")
    embedded.configure(sources={"docs": {"type": "folder", "path": "docs"}})
    embedded.environment = receiver.environment()
    embedded.cli("run", "--once")

    (root,) = (span for span in receiver.spans() if not span.parent_span_id)
    assert root.name == "append"
    assert {each.key: each.value.string_value or each.value.int_value for each in root.attributes} == {
        "kappadex.source": "docs",
        "kappadex.changes": 3,
    }
    steps = {span.name for span in receiver.spans() if span.parent_span_id == root.span_id}
    assert steps == {"accept", "publish"}
    assert receiver.points("kappadex.documents")["published"].as_int == 3
    assert receiver.points("kappadex.cache.lookups")["miss"].as_int == 3
    assert receiver.points("kappadex.tokens")["embedded"].as_int > 0
    assert receiver.points("kappadex.pending.documents")[""].as_int == 0

    embedded.environment["OTEL_EXPORTER_OTLP_PROTOCOL"] = "pigeon"
    assert "http/protobuf or grpc" in embedded.cli("run", "--once", code=1).stderr


def test_unless_asked_no_exporter_is_loaded_and_short_work_loads_no_sdk():
    script = """
import os, sys
for name in [name for name in os.environ if name.startswith(("OTEL_", "HF_HUB_DISABLE"))]:
    del os.environ[name]
import kappadex.projections.embed.model_files, kappadex.service.observing
from kappadex.telemetry.sdk import start_sdk
assert start_sdk(standing=False) is None and "opentelemetry.sdk" not in sys.modules
assert start_sdk(standing=True) and "opentelemetry.exporter.otlp" not in sys.modules
from huggingface_hub.constants import HF_HUB_DISABLE_TELEMETRY
assert HF_HUB_DISABLE_TELEMETRY
"""
    subprocess.run([sys.executable, "-c", script], check=True)
