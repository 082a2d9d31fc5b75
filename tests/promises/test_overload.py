"""What still moves when the embedder does not."""

import threading

import pytest

from kappadex.projections.index import Index
from kappadex.service import flows
from tests.log.helpers import events
from tests.promises.helpers import WAIT, accepted, prose, visible
from tests.support.driver import eventually


def imports(name, count, **fields):
    return [{"entity_id": f"{name}{n}", "text": prose(f"{name}{n}"), **fields} for n in range(count)]


@pytest.mark.parametrize("outage", ["down", "hang"])
def test_tags_deletes_and_revocations_pass_a_backlog_that_waits_for_the_embedder(local, endpoint, outage):
    def after(*changes, **request):
        return visible(local, "bob", after=local.write(*changes), **WAIT, **request).keys()

    local.configure(embedder={"timeout_seconds": 600}).write(*imports("old", 20))
    local.sync()
    endpoint.chunks = outage
    # Enough imports and single writes to take up every batch that the flow runs at once.
    for name in "abcd":
        local.write(*imports(name, 20))
        accepted(local)
    for number in range(3):
        local.put(f"single{number}", prose(f"single{number}"))
        accepted(local)
    eventually(lambda: endpoint.held)

    assert after(*imports("old", 1, metadata={"tag": 1}), where={"tag": 1}) == {"old0"}
    assert len(after(*imports("old", 20, metadata={"tag": 2}), where={"tag": 2})) == 20
    assert "old1" not in after({"entity_id": "old1", "op": "delete"})
    assert "old2" not in after({"entity_id": "old2", "op": "acl", "acl": ["ann"]})
    assert (local.status().pending, local.status().failed) == (83, 0)
    endpoint.chunks = "ok"
    local.sync()
    assert len(visible(local, "bob")) == 18 + 83


def test_a_low_priority_source_pauses_under_a_backlog_and_resumes(local, endpoint):
    def paused():
        return local.status().sources[0].paused

    local.configure(sources={"archive": {"type": "api", "priority": "low"}}, index={"backlog_documents": 5})
    local.put("kept", prose("known"), source="archive")
    local.put("doomed", prose("known"), source="archive")
    local.sync()
    assert not paused()
    endpoint.chunks = "down"
    local.write(*imports("new", 6))
    eventually(paused)

    # Neither copy needs the embedder, so only the pause holds one back.
    local.put("low", prose("known"), source="archive")
    local.delete("doomed", source="archive")
    accepted(local)
    assert visible(local, after=local.put("normal", prose("known")), **WAIT).keys() == {"kept", "normal"}
    assert (paused(), local.status().pending) == (True, 7)
    endpoint.chunks = "ok"
    local.sync()
    assert not paused()
    assert "low" in visible(local)


def test_small_documents_flow_past_a_large_one_which_then_appears_whole(local, endpoint):
    reached, released = threading.Event(), threading.Event()

    def hold_the_large_one(texts):
        if texts[0].startswith("huge 0 "):
            reached.set()
            released.wait(120)

    large = "\n\n".join(f"huge {number} " + "and so on " * 80 for number in range(400))
    assert len(large) > 300_000
    endpoint.on_chunks = hold_the_large_one
    local.configure(chunker={"max_tokens": None}, embedder={"timeout_seconds": 120}).put("large", large)
    try:
        eventually(reached.is_set)
        for number in range(3):
            token = local.put("small", prose(f"v{number}"))
            assert visible(local, after=token, **WAIT) == {"small": prose(f"v{number}")}
    finally:
        released.set()
    local.sync()
    assert visible(local)["large"].split() == large.split()


def test_a_backlog_of_many_entities_is_accepted_in_short_commits(embedded, monkeypatch):
    with Index(embedded.configure(log={"partitions": 1}).settings) as index:
        index.log.append(events(20_000))
    sizes, commit = [], flows.commit

    def note(index, lease, batches):
        sizes.append(sum(len(batch.events) for batch in batches))
        commit(index, lease, batches)

    monkeypatch.setattr(flows, "commit", note)
    embedded.start().sync()
    assert sum(sizes) == 20_000
    assert max(sizes) <= 6000
