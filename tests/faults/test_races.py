"""Each test forces one interleaving by wrapping an adapter. `make mutations` shows that each can fail."""

import threading

import pytest

from kappadex.dataflow import build_flow
from kappadex.projections.build.publishing import publish
from kappadex.projections.build.writing import write
from kappadex.projections.search.ranking import FIRST_CANDIDATES
from kappadex.projections.vectors.chroma import ChromaCollection
from kappadex.replay.catching_up import await_accepted
from kappadex.service.upkeep import sweep_all
from tests.faults.helpers import SMALL_CHUNKS, chroma_rows, prose
from tests.support.driver import eventually

OLD, NEW = prose("pear old", "pear kept", "pear gone"), prose("pear new", "pear kept", "pear come")


@pytest.fixture
def index(embedded):
    return embedded.configure(chunker=SMALL_CHUNKS)


def before_next(monkeypatch, method, step):
    """Do `step` once, just before the next such call to Chroma. The event is set after it."""
    real, done, first = getattr(ChromaCollection, method), threading.Event(), threading.Lock()

    def wrapper(*arguments):
        if first.acquire(blocking=False):
            step()
            done.set()
        return real(*arguments)

    monkeypatch.setattr(ChromaCollection, method, wrapper)
    return done


def pears(index):
    hits = sorted(index.search("pear", k=3).hits, key=lambda hit: hit.start)
    return "\n\n".join(hit.text for hit in hits)


def test_a_late_upsert_stays_below_its_tombstone(index):
    index.delete("a", version=2)
    index.sync()
    index.put("a", OLD, version=1)
    index.sync()
    assert pears(index) == ""


def test_a_document_that_is_deleted_while_it_builds_is_not_published(index, monkeypatch):
    def delete():
        index.delete("a", version=2)
        await_accepted(index.index, None, index.index.ends())

    deleted = before_next(monkeypatch, "write", delete)
    index.put("a", OLD, version=1)
    assert deleted.wait(120)
    index.sync()
    eventually(lambda: not index.status().pending)
    assert index.status().documents == 0
    index.stop()
    assert chroma_rows(index) == []


def test_a_build_that_comes_late_does_not_replace_a_newer_version(index, monkeypatch):
    builds = []
    monkeypatch.setattr(build_flow, "publish", lambda *build: builds.append(build) or publish(*build))
    for version, text in (1, OLD), (2, NEW):
        index.put("a", text, version=version)
        index.sync()
    late = next(build for build in builds if build[-1].sound)
    write(*late)
    publish(*late)
    assert pears(index) == NEW
    index.stop()
    assert sorted(text for _, text, _ in chroma_rows(index)) == sorted(NEW.split("\n\n"))


def replace_during_a_search(index, monkeypatch, then):
    """Returns what the search shows. The plums would take the place of any row that it misses."""

    def replace():
        index.put("a", NEW)
        index.sync()
        then()

    # More rows than a search asks Chroma for, or it would notice the missing ones by their count.
    plums = prose("plum", *(f"kind{number}" for number in range(FIRST_CANDIDATES + 20)))
    index.write({"entity_id": "a", "text": OLD}, {"entity_id": "b", "text": plums})
    index.sync()
    assert pears(index) == OLD
    replaced = before_next(monkeypatch, "query", replace)
    shown = pears(index)
    assert replaced.is_set()
    return shown


def test_replaced_rows_stay_for_a_search_that_is_under_way(index, monkeypatch):
    index.configure(index={"grace_seconds": 600})
    assert replace_during_a_search(index, monkeypatch, lambda: sweep_all(index.index, 600)) == OLD


def test_a_search_that_outlasts_the_grace_period_starts_again(index, monkeypatch):
    index.configure(index={"grace_seconds": 2})

    def swept():
        eventually(lambda: index.index.generation().dead)

    assert replace_during_a_search(index, monkeypatch, swept) == NEW


def test_a_verification_ends_although_writes_keep_coming(index, monkeypatch):
    real, pages = ChromaCollection.get, []

    def get(*arguments):
        pages.append(index.put(f"later-{len(pages)}", OLD))
        index.sync()
        assert len(pages) < 10, "It goes on to check each row that was written since it began."
        return real(*arguments)

    index.put("a", NEW)
    index.sync()
    monkeypatch.setattr(ChromaCollection, "get", get)
    assert index.do("verify").passed
    assert pages
