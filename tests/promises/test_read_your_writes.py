"""A search given a token waits for those writes, or says which are pending, failed or stale."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from kappadex.projections.vectors.chroma import ChromaCollection
from kappadex.schema.errors import BadInput, Outage
from kappadex.schema.positions import Position, encode_token
from tests.embed.endpoint import BAD_MARK
from tests.promises.helpers import WAIT, accepted, causes, prose, texts, visible
from tests.support.driver import eventually


def listed(answer):
    writes = *answer.pending, *answer.failed, *answer.stale
    return sorted((write.state, write.entity_id, write.version) for write in writes)


def test_a_search_shows_the_writes_of_its_token_or_says_why_not(remote, endpoint):
    for version in range(1, 6):
        token = remote.put("a", prose(f"v{version}"), version=version)
        answer = remote.search("few", after=token, **WAIT)
        assert (texts(answer.hits), listed(answer)) == ({"a": prose(f"v{version}")}, [])

    token = remote.write(
        {"entity_id": "a", "text": prose("late"), "version": 2},
        {"entity_id": "bad", "text": BAD_MARK, "version": 1},
        {"entity_id": "b", "text": prose("b")},
    )
    answer = remote.search("few", after=token, **WAIT)
    assert texts(answer.hits) == {"a": prose("v5"), "b": prose("b")}
    assert listed(answer) == [("failed", "bad", 1), ("stale", "a", 2)]
    assert "400" in answer.failed[0].reason

    endpoint.chunks = "down"
    waiting = remote.put("c", prose("c"), version=7, acl=["ann"])
    accepted(remote)
    answer = remote.search("few", principals=["ann"], after=waiting, wait_seconds=0.1)
    assert listed(answer) == [("accepted", "c", 7)]
    assert answer.pending[0].estimate_seconds > 0
    assert listed(remote.search("few", principals=["bob"], after=waiting, wait_seconds=0.1)) == []

    # Later writes do not wait for the one that is stuck.
    token = remote.write({"entity_id": "a", "op": "delete"}, {"entity_id": "copy", "text": prose("b")})
    answer = remote.search("few", principals=["ann"], after=token, **WAIT)
    assert (texts(answer.hits), listed(answer)) == ({"b": prose("b"), "copy": prose("b")}, [])
    endpoint.chunks = "ok"
    assert visible(remote, "ann", after=waiting, **WAIT)["c"] == prose("c")


def test_many_who_wait_share_one_watch_and_each_ends_with_its_own_write(local, endpoint):
    local.put("first", prose("first"))
    local.sync()
    endpoint.chunks = "down"
    stuck = [local.put(str(number), prose(f"n{number}")) for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        waits = [pool.submit(local.do, "wait", after=token, **WAIT) for token in stuck]
        eventually(lambda: len(local.index.lookout._waiters) == 8)
        assert listed(local.do("wait", after=local.delete("0"), **WAIT)) == listed(waits[0].result()) == []
        assert not any(wait.done() for wait in waits[1:])
        endpoint.chunks = "ok"
        assert [listed(wait.result()) for wait in waits] == [[]] * 8
    assert local.status().documents == 8


def test_a_write_that_chroma_refuses_is_pending_and_is_found_after_recovery(anywhere, monkeypatch):
    def refuse(collection, rows):
        raise Outage("Chroma is read-only.")

    anywhere.put("a", prose("old"), version=1)
    anywhere.sync()
    with monkeypatch.context() as patch:
        patch.setattr(ChromaCollection, "write", refuse)
        token = anywhere.put("a", prose("new"), version=2)
        eventually(lambda: "read-only" in causes(anywhere))
        answer = anywhere.search("few", after=token, wait_seconds=0.1)
        assert (texts(answer.hits), listed(answer)) == ({"a": prose("old")}, [("accepted", "a", 2)])
    answer = anywhere.search("few", after=token, **WAIT)
    assert (texts(answer.hits), listed(answer)) == ({"a": prose("new")}, [])
    eventually(lambda: not causes(anywhere))
    assert anywhere.status().failed == 0


def test_a_token_outlives_a_restart_and_one_that_is_not_ours_is_never_taken_as_met(embedded):
    token = embedded.put("a", prose("a"), event_id="once")
    embedded.restart()
    assert visible(embedded, after=token, **WAIT) == {"a": prose("a")}
    retried = embedded.put("a", prose("a"), event_id="once")
    assert listed(embedded.search("few", after=retried, **WAIT)) == []
    ahead = encode_token([Position(0, 0, 1000)])
    assert listed(embedded.search("few", after=ahead, wait_seconds=0)) == [("logged", None, None)]
    with pytest.raises(BadInput, match="not a token"):
        embedded.search("few", after="yesterday")
