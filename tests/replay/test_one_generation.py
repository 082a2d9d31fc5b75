"""A search uses one generation, with its model. A switch is atomic, and needs one that is level and verified."""

import itertools
import re
from collections import defaultdict
from datetime import UTC, datetime

import pytest

from kappadex.projections.chunking import factory
from kappadex.schema.errors import BadInput, Refused
from tests.embed.endpoint import BAD_MARK
from tests.replay.helpers import found, meanwhile, paragraphs, payload_keys, states, texts
from tests.support.driver import eventually

DOCUMENTS = 8


def test_searches_and_writes_go_on_through_a_rebuild_a_switch_and_a_rollback(anywhere):
    driver = anywhere.configure(chunker={"max_tokens": 32})
    driver.write(*({"entity_id": f"d{n}", "text": paragraphs("v0"), "version": 0} for n in range(DOCUMENTS)))
    driver.sync()
    driver.configure(chunker={"max_tokens": 200}).restart()
    versions, shown, served = itertools.count(1), defaultdict(int), []

    def write():
        version = next(versions)
        driver.put(f"d{version % DOCUMENTS}", paragraphs(f"v{version}"), version=version)

    def search():
        answer, documents = driver.search("filler", k=100), defaultdict(list)
        for hit in answer.hits:
            documents[hit.entity_id].append(hit)
        assert len(documents) == DOCUMENTS
        for name, hits in documents.items():
            (version,) = {hit.version for hit in hits}
            parts = sorted(part for hit in hits for part in re.findall(r"v\d+ part\d", hit.text))
            assert parts == [f"v{version} part{n}" for n in range(4)]
            assert (len(hits) == 4) == (answer.generation == 1)
            assert version >= shown[name]
            shown[name] = version
        served.append(answer.generation)

    def serves(generation):
        before = max(shown.values(), default=0)
        eventually(lambda: served[-1:] == [generation] and max(shown.values()) > before, 60)

    with meanwhile(write, search):
        serves(1)
        assert driver.do("rebuild").switched
        serves(2)
        driver.do("generations rollback")
        serves(1)
        driver.do("generations switch", generation=2)
        serves(2)
    assert [generation for generation, _ in itertools.groupby(served)] == [1, 2, 1, 2]


def test_each_generation_is_queried_with_its_own_model(remote, endpoint):
    embedder = remote.config["embedder"]
    remote.configure(embedder={"type": "hash", "model": None, "url": None}).put("a", "apples")
    remote.sync()
    remote.configure(embedder=embedder).restart()
    assert remote.status().rebuild_needed

    assert not remote.do("rebuild", switch=False).switched

    assert (remote.search("first").generation, states(remote)) == (1, {1: "live", 2: "kept"})
    assert remote.search("second", generation=2).generation == 2
    assert endpoint.embedded == ["apples", "second"]


def test_a_killed_rebuild_resumes_and_takes_in_what_changed_meanwhile(remote, endpoint):
    remote.write(*({"entity_id": name, "text": paragraphs(name, 6)} for name in "ABCD"))
    remote.put("short", "cached already")
    remote.sync()
    remote.stop()
    _, client = service = remote.configure(chunker={"max_tokens": 250}).serve()

    def search():
        answer = client.post("/v1/search", json={"query": "filler", "k": 100}).raise_for_status().json()
        return answer["generation"], {hit["entity_id"] for hit in answer["hits"]}

    answer = endpoint.answer
    endpoint.answer = lambda texts, key: (503, {}) if "part0" in "".join(texts) else answer(texts, key)
    command = remote.spawn("rebuild")
    eventually(lambda: [g for g in client.get("/v1/status").json()["generations"][1:] if g["documents"]])
    assert search() == (1, {*"ABCD", "short"})
    service[0].kill()
    assert (service[0].wait(), command.wait()) == (-9, 1)
    changes = (
        '{"source":"app","entity_id":"A","text":"new A"}\n{"source":"app","entity_id":"B","op":"delete"}'
    )
    remote.cli("append", "-", input=changes)
    endpoint.answer = answer

    remote.start(standing=True)

    def switched():
        answer = remote.search("filler", k=100)
        assert {hit.entity_id for hit in answer.hits} == {*"ACD", "short"}
        return answer.generation == 2

    eventually(switched)
    assert remote.export()[0]["chunks"] == ["new A"]
    assert states(remote) == {1: "kept", 2: "live"}
    assert remote.do("verify").passed


def test_a_running_service_rebuilds_with_the_configuration_as_it_is_now(embedded):
    embedded.configure(chunker={"max_tokens": 32}).start(standing=True).put("a", paragraphs("a"))
    embedded.sync()
    embedded.configure(chunker={"max_tokens": 200})

    assert embedded.status().rebuild_needed == ["chunker max_tokens: 32 -> 200"]
    assert embedded.do("estimate").chunks == 1
    assert embedded.do("rebuild").generation.chunks == 1
    assert embedded.status().rebuild_needed == []


def test_there_is_no_automatic_switch_when_a_served_document_fails(embedded):
    embedded.start(standing=True).write(*({"entity_id": name, "text": f"text {name}"} for name in "ab"))
    embedded.sync()
    embedded.index.store.remove(payload_keys(embedded, "b"))

    with pytest.raises(Refused, match="1 documents that generation 1 serves have failed"):
        embedded.do("rebuild")
    with pytest.raises(Refused, match="--force"):
        embedded.do("generations switch", generation=2)

    assert (states(embedded), found(embedded, "text")) == ({1: "live", 2: "kept"}, {"a", "b"})
    assert embedded.do("generations switch", generation=2, force=True).switched
    assert found(embedded, "text") == {"a"}


def test_a_revocation_needs_no_embedder_and_holds_in_the_previous_generation(remote, endpoint):
    remote.put("plan", "secret plan", acl=["ann", "bob"], version=1)
    remote.put("gone", "old plan", version=1)
    remote.do("rebuild")
    remote.sync()
    assert found(remote, "plan", principals=["bob"]) == {"plan", "gone"}
    answer = endpoint.answer
    endpoint.answer = lambda texts, key: None if "revised plan" in texts else answer(texts, key)

    remote.put("other", "revised plan")
    token = remote.write(
        {"entity_id": "plan", "op": "acl", "acl": ["ann"], "version": 2},
        {"entity_id": "gone", "op": "delete"},
    )

    assert found(remote, "plan", principals=["bob"], after=token, wait_seconds=30) == set()
    assert found(remote, "plan", principals=["bob"], generation=1) == set()
    remote.delete("other")
    assert remote.do("generations rollback").generation.generation == 1
    assert found(remote, "plan", principals=["bob"]) == set()
    assert found(remote, "plan", principals=["ann"]) == {"plan"}


def test_a_model_that_changed_behind_its_name_stops_publication_until_a_rebuild(remote, endpoint):
    remote.put("a", "apples")
    remote.sync()
    endpoint.mode = "changed"
    remote.restart().put("b", "pears")

    eventually(lambda: [each for each in remote.status().problems if "has changed" in each.cause])
    assert [each["entity_id"] for each in remote.export()] == ["a"]

    assert remote.do("rebuild").switched
    assert remote.search("apples").hits[0].score == pytest.approx(1, abs=1e-4)
    assert (remote.status().documents, remote.status().problems) == (2, [])


def test_old_generations_are_dropped_and_free_their_disk(embedded):
    embedded.configure(index={"grace_seconds": 1})
    embedded.write(*({"entity_id": f"d{n}", "text": paragraphs(f"doc{n}", 10)} for n in range(100)))
    data = embedded.settings.data_dir

    def held():
        names = {path.name.split("-")[0] for path in (data / "chroma").glob("g*")}
        return names, sum(path.stat().st_size for path in data.glob("catalog.db*"))

    embedded.do("rebuild")
    embedded.do("rebuild")
    names, size = held()
    assert (states(embedded), names) == ({2: "kept", 3: "live"}, {"g2", "g3"})
    with pytest.raises(Refused, match="live one"):
        embedded.do("generations drop", generation=3)

    embedded.do("generations drop", generation=2)

    assert held()[0] == {"g3"}
    assert held()[1] < size - 100_000
    with pytest.raises(Refused, match="No earlier generation"):
        embedded.do("generations rollback")


def test_looking_back_shows_old_text_to_those_who_could_read_it_and_still_can(embedded):
    embedded.write(*({"entity_id": name, "text": f"{name} in 30 days"} for name in ("deleted", "erased")))
    token = embedded.put("policy", "refund in 30 days", acl=["ann", "bob"])
    then = datetime.now(UTC).isoformat()
    embedded.put("policy", "refund in 14 days", acl=["ann", "eve"])
    embedded.put("later", "written later")
    embedded.delete("deleted")

    numbers = [embedded.do("rebuild", until=until).generation.generation for until in (token, then)]

    for number in numbers:
        seen = {
            name: texts(embedded, "days", generation=number, principals=[name])
            for name in ("ann", "bob", "eve")
        }
        assert sorted(seen["ann"]) == ["erased in 30 days", "refund in 30 days"]
        assert seen["bob"] == seen["eve"] == ["erased in 30 days"]
    embedded.do("erase", source="app", entity_ids=["erased"])
    assert texts(embedded, "days", generation=numbers[0], principals=["ann"]) == ["refund in 30 days"]
    assert embedded.do("verify", generation=numbers[0]).passed
    embedded.sync()
    assert texts(embedded, "refund days", principals=["ann"])[0] == "refund in 14 days"
    with pytest.raises(Refused, match="frozen"):
        embedded.do("generations switch", generation=numbers[0])
    with pytest.raises(BadInput, match="neither a time nor a token"):
        embedded.do("rebuild", until="yesterday")


def test_the_last_good_version_serves_live_and_on_replay(remote):
    remote.put("a", "good text", version=1)
    remote.sync()
    remote.put("a", f"text {BAD_MARK}", version=2)
    remote.sync()

    assert remote.do("rebuild").switched

    for number in 1, 2:
        assert texts(remote, "text", generation=number) == ["good text"]
        assert [each.version for each in remote.do("failed list", generation=number).documents] == [2]
    assert remote.do("drill").passed


def test_eval_scores_two_generations_side_by_side(embedded):
    embedded.configure(chunker={"max_tokens": 200}).put("a", paragraphs("alpha"))
    embedded.put("b", "pears")
    embedded.sync()
    embedded.configure(chunker={"max_tokens": 32}).restart().do("rebuild", switch=False)
    queries = [
        {"query": "pears", "relevant": ["b", "absent"]},
        {"query": "alpha filler", "contains": "filler. alpha part1"},  # spans two of the small chunks
    ]

    scores = embedded.do("eval", queries=queries, k=3).scores

    assert [(s.generation, s.spec.chunker.max_tokens, s.recall, s.mrr) for s in scores] == [
        (1, 200, 0.75, 1),
        (2, 32, 0.25, 0.5),
    ]


def test_a_live_generation_that_this_version_cannot_run_holds_up_no_rebuild(embedded, monkeypatch):
    embedded.put("a", "apples")
    embedded.sync()
    monkeypatch.setattr(factory, "VERSION", factory.VERSION + 1)
    embedded.restart()
    eventually(lambda: embedded.status().problems)

    assert embedded.do("rebuild").switched

    assert texts(embedded, "apples") == ["apples"]
    eventually(lambda: not embedded.status().problems)
