"""An acknowledged change is never lost, and its payload is stored before its event."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from kappadex.schema.errors import Outage
from tests.promises.helpers import SMALL_CHUNKS, prose, visible
from tests.support.driver import eventually


def test_acknowledged_changes_survive_kill_9_and_no_document_is_torn(anywhere):
    process, client = anywhere.configure(chunker=SMALL_CHUNKS).serve()
    acknowledged, sent = [], {}

    def text(name, version):
        """Every fifth change is a delete."""
        return prose(f"{name}a{version}", "kept", f"{name}b{version}") if version % 5 else None

    def write(writer):
        with suppress(httpx.TransportError):
            for version in itertools.count(1):
                name = f"w{writer}d{version % 7}"
                what = {"text": text(name, version)} if text(name, version) else {"op": "delete"}
                sent[name] = version
                change = {"source": "app", "entity_id": name, "version": version, **what}
                assert client.post("/v1/changes", json=[change]).status_code == 202
                acknowledged.append((name, version))

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, writer) for writer in range(3)]
        try:
            eventually(lambda: len(acknowledged) > 60 and client.get("/v1/status").json()["documents"])
        finally:
            process.kill()
    for writer in writers:
        writer.result()
    assert process.wait() == -9

    anywhere.sync()
    found = visible(anywhere)
    for name, version in dict(acknowledged).items():
        # The change that was under way may or may not have been logged.
        assert found.get(name) in (text(name, version), text(name, sent[name]))
        logged = {event.version for event in anywhere.do("history", source="app", entity_id=name).events}
        assert logged >= {version for each, version in acknowledged if each == name}
    report = anywhere.do("verify")
    assert report.passed, report.differences


def test_a_change_whose_payload_cannot_be_stored_is_refused_and_not_logged(embedded, monkeypatch):
    def refuse(objects):
        raise Outage("The disk is full.")

    embedded.put("a", prose("first"))
    embedded.sync()
    ends = embedded.index.ends()
    with monkeypatch.context() as patch:
        patch.setattr(embedded.index.store, "put", refuse)
        with pytest.raises(Outage, match="disk is full"):
            embedded.put("a", prose("second"))
    assert embedded.index.ends() == ends
    embedded.sync()
    assert visible(embedded) == {"a": prose("first")}
