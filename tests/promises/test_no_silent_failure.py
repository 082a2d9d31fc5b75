"""An outage delays work, a bad document is parked with its reason, and drift is noticed and mended."""

import shutil
import sqlite3
from contextlib import closing

import orjson
import pytest

from kappadex.projections.catalog.facts import set_fact
from kappadex.schema.errors import Outage, Refused
from kappadex.schema.formats import FORMAT
from tests.embed.endpoint import BAD_MARK
from tests.promises.helpers import SMALL_CHUNKS, causes, prose, visible
from tests.support.driver import eventually


def collection(driver):
    return driver.index.vectors.collection(driver.index.generation().record.collection)


def append_raw(driver, value):
    """As a producer in another language would, to the first partition. Returns the position."""
    url = driver.settings.log.url
    if url:
        from kafka import KafkaProducer

        address, topic = url.removeprefix("kafka://").split("/")
        with KafkaProducer(bootstrap_servers=address) as producer:
            return f"0/0/{producer.send(topic, value, partition=0).get(60).offset}"
    with closing(sqlite3.connect(driver.settings.data_dir / "log.db", timeout=60)) as log, log:
        advance = "UPDATE partitions SET next_offset = next_offset + 1 WHERE partition = 0"
        ((offset,),) = log.execute(f"{advance} RETURNING next_offset - 1")
        log.execute("INSERT INTO events VALUES (0, ?, ?)", (offset, value))
    return f"0/0/{offset}"


def test_one_rejected_document_and_malformed_events_are_parked_and_block_nothing(remote, endpoint):
    endpoint.token_cap = 100
    good = {f"doc{number}": prose(f"doc{number}") for number in range(20)}
    remote.start()
    malformed = [append_raw(remote, value) for value in (b"\xff{", b'{"source": "app", "op": "upsert"}')]
    documents = [*good.items()]
    documents.insert(10, ("bad", prose("fine", f"{BAD_MARK} private")))
    remote.write(*({"entity_id": name, "text": text} for name, text in documents))
    remote.sync()
    assert visible(remote) == good
    failures, status = remote.do("failed list"), remote.status()
    ((name, reason),) = [(each.entity_id, each.reason) for each in failures.documents]
    assert name == "bad"
    assert "400" in reason
    assert "private" not in reason
    assert [event.position for event in failures.events] == malformed
    assert "entity_id" in failures.events[1].reason
    assert (status.documents, status.pending, status.failed, status.lag_events) == (20, 0, 3, 0)

    remote.do("failed retry")
    remote.sync()
    assert remote.do("failed list").documents[0].attempts == 2
    remote.do("failed dismiss")
    remote.put("bad", prose("fine"))
    remote.sync()
    assert visible(remote) == good | {"bad": prose("fine")}
    assert remote.status().failed == 0


def test_throttling_errors_a_bad_key_and_bad_vectors_show_in_status_and_park_nothing(
    local, endpoint, monkeypatch
):
    monkeypatch.setenv("KAPPADEX_EMBEDDER_KEY", "old-key")
    local.put("first", prose("first"))
    local.sync()
    spells = [
        ("mode", 429, "429"),
        ("mode", 503, "503"),
        ("key", "new-key", "KAPPADEX_EMBEDDER_KEY"),
        ("mode", "wrong_dimension", "dimension"),
    ]
    for number, (switch, value, cause) in enumerate(spells):
        setattr(endpoint, switch, value)
        local.put(f"doc{number}", prose(f"doc{number}"))
        eventually(lambda cause=cause: cause in causes(local))
        status = local.status()
        assert (status.documents, status.pending, status.failed) == (number + 1, 1, 0)
        assert "old-key" not in status.model_dump_json()
        endpoint.mode, endpoint.key = "ok", None
        local.sync()
        assert causes(local) == ""
    assert len(visible(local)) == len(spells) + 1


def test_a_model_that_changes_behind_its_name_gets_no_vector_into_the_index(local, endpoint):
    local.put("a", prose("a"))
    local.sync()
    endpoint.mode = "changed"
    local.put("b", prose("b"))
    eventually(lambda: "has changed" in causes(local) or local.status().documents == 2)
    assert (local.status().documents, local.status().failed) == (1, 0)
    endpoint.mode = "ok"
    local.sync()
    assert local.search(prose("b"), k=1).hits[0].score > 0.99


def test_a_lost_or_damaged_chroma_directory_is_filled_again_from_the_cache(local, endpoint):
    def empty_id_map(directory):
        (id_map,) = directory.glob("*/*/*.pickle")
        id_map.write_bytes(b"")

    documents = {f"doc{number}": prose(f"doc{number}") for number in range(120)}  # enough to save an id map
    local.write(*({"entity_id": name, "text": text} for name, text in documents.items()))
    local.sync()
    assert len(endpoint.take_embedded()) == 120
    for harm in empty_id_map, shutil.rmtree:
        damaged = local.index.generation().record.collection
        local.stop()
        harm(local.settings.data_dir / "chroma")
        local.start()
        assert visible(local) == documents  # from the first answer on
        eventually(lambda old=damaged: local.index.generation().record.collection not in (None, old))
        assert collection(local).count() == 120
        assert local.search("doc77", k=1).hits[0].entity_id == "doc77"
    assert local.do("verify").passed
    assert endpoint.take_embedded() == []


def test_rows_that_went_missing_or_crept_into_chroma_are_reported_and_repaired(anywhere):
    anywhere.configure(chunker=SMALL_CHUNKS).put("a", prose(*"abc"))
    anywhere.sync()
    (row,) = collection(anywhere).get([next(collection(anywhere).ids())])
    collection(anywhere).write([row._replace(id="stranger", text="planted")])
    collection(anywhere).remove([row.id])
    assert visible(anywhere) == {"a": prose(*"abc")}
    report = anywhere.do("verify")
    assert (report.passed, anywhere.status().last_verify.passed) == (False, False)
    assert len(report.counts) >= 2
    assert anywhere.do("verify", repair=True).repaired
    assert anywhere.do("verify").passed
    assert row.id in set(collection(anywhere).ids())
    assert "stranger" not in set(collection(anywhere).ids())


def test_data_of_a_newer_format_is_refused_and_never_skipped(embedded):
    embedded.configure(index={"patience_seconds": 0.2}).put("a", prose("a"))
    eventually(lambda: embedded.status().documents)
    append_raw(embedded, orjson.dumps({"format": FORMAT + 1, "op": "hide"}))
    eventually(lambda: "Upgrade kappadex" in causes(embedded))
    with pytest.raises(Outage, match=f"format {FORMAT + 1}"):
        embedded.sync()
    assert (embedded.status().lag_events, embedded.status().failed) == (1, 0)

    with embedded.index.catalog.write() as connection:
        set_fact(connection, "format", FORMAT + 1)
    with pytest.raises(Refused, match=r"The catalog has format.*Upgrade"):
        embedded.restart()
