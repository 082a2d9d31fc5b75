import itertools

import numpy as np
import sqlalchemy as sa

from kappadex.projections.catalog.generations import tally
from kappadex.projections.catalog.statements import count_rows
from kappadex.projections.catalog.tables import cache
from kappadex.replay.collections import refill
from kappadex.replay.verifying import verify
from tests.replay.helpers import collection_of, found, key_of, meanwhile, states, texts, write_history
from tests.support.driver import eventually


def repairs(driver, **request):
    """What a repair removes, which is all that a plain verify finds."""
    before = driver.do("verify", **request)
    after = driver.do("verify", repair=True, **request)
    assert (before.passed, after.passed, after.repaired) == (False, True, before.counts)
    return after.repaired


def test_each_kind_of_drift_in_chroma_is_found_and_repaired(anywhere):
    write_history(anywhere)
    collection = collection_of(anywhere)
    eventually(lambda: collection.count() == anywhere.status().chunks)
    rows = collection.get(list(collection.ids()))
    assert anywhere.do("verify").passed
    collection.remove([rows[0].id])
    collection.write(
        [
            rows[1]._replace(text="tampered"),
            rows[2]._replace(metadata=rows[2].metadata | {"extra": "tampered"}),
            rows[3]._replace(vector=np.roll(rows[3].vector, 1)),
            rows[4]._replace(id="stranger"),
        ]
    )

    assert repairs(anywhere) == {"missing": 1, "text": 2, "vector": 1, "orphan": 1}

    name = anywhere.index.generation().record.collection
    anywhere.index.vectors.create(name, {"generation": "1"})
    collection_of(anywhere).write([row._replace(vector=row.vector[:8]) for row in rows])
    assert repairs(anywhere) == {"dimension": len(rows)}
    anywhere.index.vectors.drop(anywhere.index.generation().record.collection)
    assert repairs(anywhere) == {"collection": 1}


def test_a_graph_that_has_lost_its_way_is_found_and_replaced(embedded, monkeypatch):
    embedded.write(*({"entity_id": str(n), "text": f"note {n} of {n * 7}"} for n in range(330)))
    embedded.sync()
    broken = collection_of(embedded)
    query = broken.query
    monkeypatch.setattr(
        broken, "query", lambda *arguments, **options: query(*arguments, **options)[1:] or [("", 0.0)]
    )
    assert repairs(embedded) == {"unfound": 330}


def test_each_kind_of_drift_in_the_catalog_is_found_and_repaired(embedded):
    write_history(embedded)
    export, tables = embedded.export(), embedded.index.generation().tables
    chunks, documents = tables.chunks, tables.documents

    def tamper(*statements):
        with embedded.index.catalog.write() as connection:
            for statement in statements:
                connection.execute(statement)

    def cached(name):
        return cache.c.digest.in_(sa.select(chunks.c.digest).where(chunks.c.key == key_of(name)))

    tamper(
        chunks.update().where(chunks.c.key == key_of("d4")).values(text=b"tampered"),
        cache.delete().where(cached("d5")),
        cache.update().where(cached("d6")).values(vector=np.ones(384, "<f4").tobytes()),
        documents.update().where(documents.c.key == key_of("d7")).values(chunks=9),
        documents.delete().where(documents.c.key == key_of("d8")),
        documents.insert().values(
            key=key_of("d2"), content="0" * 90, chunks=0, title=b"null", metadata=b"{}"
        ),
    )
    with embedded.index.catalog.write() as connection:
        tally(connection, 1, documents=3)
    kinds = {"catalog text": 1, "model": 2, "chunk count": 1, "unpublished": 1, "deleted but published": 1}
    assert repairs(embedded) == kinds | {"count": 1}
    assert embedded.export() == export

    tamper(tables.history.delete().where(tables.history.c.op == "delete"))
    assert embedded.do("verify", repair=True).counts == {"log": 1, "fold": 1}
    embedded.do("rebuild")
    assert embedded.do("verify").passed

    frozen = embedded.do("rebuild", until="2999-01-01").generation.generation
    tamper(embedded.index.generation(frozen).tables.chunks.update().values(text=b"tampered"))
    assert set(repairs(embedded, generation=frozen)) == {"catalog text"}
    assert embedded.export(generation=frozen) == export


def test_a_standing_process_verifies_repairs_and_prunes_the_cache(embedded):
    embedded.configure(index={"verify_hours": 1e-4, "cache_days": 0}).put("a", "old apples")
    embedded.do("rebuild")
    for text in "passing apples", "new apples":
        embedded.put("a", text)
        embedded.sync()

    def entries():
        with embedded.index.catalog.read() as connection:
            return count_rows(connection, cache)

    assert entries() == 3
    collection = collection_of(embedded.restart(standing=True))
    eventually(lambda: embedded.status().last_verify)
    (row,) = collection.get(list(collection.ids()))
    collection.write([row._replace(text="tampered")])

    eventually(lambda: [each.text for each in collection.get([row.id])] == ["new apples"])
    eventually(lambda: entries() == 2)
    assert embedded.do("verify", generation=1).passed


def test_churn_is_compacted_without_embedding_and_every_chunk_finds_itself(remote, endpoint):
    def document(number, edition):
        parts = (
            f"# w{number}x{n}e{edition} " + " ".join(f"t{number * n * k % 997}" for k in range(12))
            for n in range(20)
        )
        return {"entity_id": f"d{number}", "text": "\n\n".join(f"{part}\n\nbody." for part in parts)}

    remote.configure(index={"grace_seconds": 1}).put("first", "in the generation for rollback")
    remote.do("rebuild")
    remote.write(*(document(number, 0) for number in range(200)))
    remote.sync()
    before = remote.index.generation()
    assert before.chunks > 4000

    remote.write(*(document(number, 1) for number in range(0, 100, 3)))
    remote.sync()
    endpoint.embedded.clear()
    remote.write(*({"entity_id": f"d{number}", "op": "delete"} for number in range(100, 200)))

    eventually(lambda: remote.index.generation().record.collection not in (None, before.record.collection))
    eventually(lambda: collection_of(remote).count() == remote.status().chunks)
    assert remote.status().dead_share < 0.5
    assert endpoint.embedded == []
    assert states(remote) == {1: "kept", 2: "live"}
    report = verify(remote.index, 2, sample=10**6)
    assert (report.passed, report.sampled) == (True, report.chunks)
    assert report.unfound <= report.chunks // 500  # the graph is approximate, and is built by several threads
    assert texts(remote, "rollback", generation=1) == ["in the generation for rollback"]


def test_compaction_ends_under_steady_writes_and_loses_none(embedded):
    write_history(embedded)
    counter = itertools.count()

    def write():
        embedded.put(f"w{next(counter) % 50}", f"text {next(counter)}")

    def search():
        assert "d0" in found(embedded, "newest apples")

    with meanwhile(write, search):
        for _ in range(2):
            refill(embedded.index, 1)
    embedded.sync()
    assert embedded.do("verify").passed
