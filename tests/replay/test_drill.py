import itertools
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from kappadex.projections.catalog.facts import set_fact
from kappadex.projections.extract import factory
from kappadex.schema.errors import Damaged
from tests.replay.helpers import collection_of, key_of, meanwhile, payload_keys, states, write_history
from tests.support.driver import eventually


def test_the_drill_passes_beside_writes_reports_and_cleans_up(embedded):
    write_history(embedded.start(standing=True))
    counter = itertools.count()

    def write():
        number = next(counter)
        embedded.put(f"w{number % 5}", f"text {number}", acl=[f"reader{number}"])
        embedded.delete(f"w{(number + 2) % 5}")

    with meanwhile(write):
        report = embedded.do("drill")

    assert (report.passed, report.differences) == (True, [])
    assert min(report.events, report.vectors_sampled, report.events_per_second) > 0
    as_json, markdown = (Path(file).read_text() for file in report.files)
    assert json.loads(as_json)["events"] == report.events
    assert markdown.startswith("# Replay drill: passed")
    assert states(embedded) == {1: "live"}
    assert embedded.index.vectors.names() == [embedded.index.generation().record.collection]
    eventually(lambda: not embedded.status().problems)
    assert not embedded.status().last_drill.overdue
    with embedded.index.catalog.write() as connection:
        long_ago = time.time() - 100 * 86_400
        set_fact(connection, "check/drill", {"at": long_ago, "passed": True, "passed_at": long_ago})
    assert embedded.status().last_drill.overdue


def test_the_drill_fails_for_a_lost_or_damaged_payload_even_of_an_old_version(embedded):
    embedded.put("replaced", "first")
    (old,) = payload_keys(embedded, "replaced")
    embedded.put("replaced", "second")
    embedded.put("lost", "third")
    embedded.sync()
    embedded.index.store.put({old: b"rot"})
    embedded.index.store.remove(payload_keys(embedded, "lost"))
    embedded.stop()

    report = embedded.json("drill", code=1)

    assert report["counts"] == {"payload": 2, "document": 1}
    details = "\n".join(each["detail"] for each in report["differences"])
    assert f"app/replaced (tenant default), version 1: The store's {old} does not match its hash." in details
    assert "app/lost (tenant default): The store has no payloads/" in details
    assert (embedded.status().last_drill.passed, states(embedded)) == (False, {1: "live"})


def test_the_drill_fails_for_a_damaged_event_in_the_log_or_the_mirror(embedded):
    write_history(embedded)
    embedded.index.mirror.flush()
    data = embedded.settings.data_dir
    segment = next((data / "store").rglob("*.jsonl.gz"))
    segment.write_bytes(segment.read_bytes()[:-1])

    report = embedded.do("drill")

    assert segment.name in next(each.detail for each in report.differences if each.kind == "mirror")
    assert states(embedded) == {1: "live"}
    with pytest.raises(Damaged, match=segment.name):
        embedded.do("rebuild")
    assert embedded.do("verify", repair=True).repaired == {"log": 1}
    assert embedded.do("rebuild").switched

    with closing(sqlite3.connect(data / "log.db")) as log, log:
        log.execute("UPDATE events SET value = CAST(replace(value, 'expired', 'altered') AS BLOB)")
    assert embedded.do("drill").counts == {"event": 1}


def test_the_drill_fails_for_a_tampered_live_index(embedded):
    write_history(embedded)
    collection, tables = collection_of(embedded), embedded.index.generation().tables
    with embedded.index.catalog.read() as connection:  # Chroma also holds replaced rows, which nobody checks
        chunk = connection.execute(tables.chunks.select().where(tables.chunks.c.published == 1)).first()
    (row,) = collection.get([f"{chunk.chunk_id}-{chunk.row}"])
    collection.write([row._replace(text="tampered")])
    with embedded.index.catalog.write() as connection:
        for table, name, values in (
            (tables.entities, "d3", {"readers": b'["eve"]'}),
            (tables.entities, "d2", {"delete_floor": ""}),
            (tables.documents, "d4", {"metadata": b'{"tag":"tampered"}'}),
        ):
            connection.execute(table.update().where(table.c.key == key_of(name)).values(values))

    report = embedded.do("drill")

    named = {(each.kind, each.detail.split()[0]) for each in report.differences}
    assert {("readers", "app/d3"), ("version", "app/d2"), ("chunks", "app/d4")} <= named
    assert report.counts["live text"] == 1
    assert "FAILED" in Path(report.files[1]).read_text()


def test_an_upgraded_extractor_is_a_rebuild_needed_and_no_drift(embedded, monkeypatch):
    embedded.put("a", "apples")
    embedded.sync()
    parse = factory.parse
    monkeypatch.setattr(factory, "parse", lambda content, *rest: parse(content.upper(), *rest))
    assert embedded.do("drill").counts == {"chunks": 1}

    monkeypatch.setattr(factory, "VERSION", factory.VERSION + 1)

    report = embedded.do("drill")
    assert report.passed
    assert report.notes[0].startswith("Rebuild needed (extractor version")
    assert embedded.status().rebuild_needed
