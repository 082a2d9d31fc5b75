"""The log and its payloads alone give the same documents, chunks, versions and permissions."""

from contextlib import closing

import pytest
from kafka import KafkaAdminClient, TopicPartition

from kappadex.log.folder_store import FolderStore
from kappadex.schema.errors import NotFound
from tests.replay.helpers import found, paragraphs, texts, write_history


def test_a_rebuild_equals_the_live_index(anywhere):
    write_history(anywhere.configure(chunker={"max_tokens": 32}))
    export = anywhere.export()
    documents = {each["entity_id"]: each for each in export}
    assert (documents["d0"]["chunks"], documents["d3"]["acl"]) == (["newest apples"], ["bob"])
    assert "d2" not in documents

    assert anywhere.do("rebuild").generation.generation == 2

    assert anywhere.export() == export
    anywhere.put("d2", "pears again", version=5)
    anywhere.sync()
    assert texts(anywhere, "pears")[0] == "pears again"


def test_a_rebuild_equals_the_live_index_after_kafka_has_deleted_old_records(cluster):
    write_history(cluster)
    cluster.index.mirror.flush()
    servers, _, topic = cluster.settings.log.url.removeprefix("kafka://").partition("/")
    ends = cluster.index.log.ends()
    with closing(KafkaAdminClient(bootstrap_servers=servers)) as admin:
        admin.delete_records({TopicPartition(topic, stream.partition): end for stream, end in ends.items()})
    assert cluster.index.log.starts() == ends
    cluster.put("d2", "still too late", version=3)
    cluster.put("tail", "only in Kafka")
    cluster.sync()
    export = cluster.export()

    assert cluster.do("rebuild").switched

    assert cluster.export() == export
    assert cluster.do("drill").passed


def test_a_delete_holds_until_a_higher_version(embedded):
    embedded.put("a", "first", version=1)
    embedded.sync()
    embedded.delete("a", version=3)
    embedded.restart().put("a", "second", version=2)
    embedded.sync()
    assert found(embedded, "first second") == set()
    embedded.do("rebuild")
    assert found(embedded, "first second") == set()
    assert texts(embedded, "first", after=embedded.put("a", "fourth", version=4), wait_seconds=30) == [
        "fourth"
    ]


def test_replay_reads_and_embeds_only_what_survives_and_nothing_when_warm(remote, endpoint, monkeypatch):
    for version in range(3):
        remote.write(*({"entity_id": name, "text": f"{name} {version}"} for name in "abc"))
        remote.sync()
    remote.delete("c")
    remote.sync()
    fetched, get = [], FolderStore.get
    monkeypatch.setattr(FolderStore, "get", lambda store, key: fetched.append(key) or get(store, key))
    endpoint.embedded.clear()

    remote.do("rebuild")

    assert (sum(key.startswith("payloads/") for key in fetched), endpoint.embedded) == (2, [])
    remote.configure(embedder={"model": "another"}).restart().do("rebuild")
    assert sorted(endpoint.embedded) == ["a 2", "b 2"]


def test_a_dry_run_foretells_the_rebuild_and_changes_nothing(remote, endpoint):
    remote.put("long", paragraphs("long", 6))
    remote.put("short", "cached already")
    remote.sync()
    remote.stop()
    remote.configure(chunker={"max_tokens": 250})

    estimate = remote.json("rebuild", "--dry-run")

    assert len(remote.status().generations) == 1
    endpoint.embedded.clear()
    built = remote.do("rebuild").generation
    assert (estimate["documents"], estimate["chunks"]) == (built.documents, built.chunks)
    assert (estimate["cache_hits"], estimate["chunks_to_embed"]) == (1, len(endpoint.embedded))
    assert estimate["tokens_to_embed"] > 100


def test_history_is_the_audit_trail_and_revert_keeps_todays_readers(embedded):
    embedded.put("a", "first", version=1, acl=["ann", "bob"], metadata={"n": 1}, actor="ann")
    embedded.put("a", "second", version=3, acl=["ann"])
    embedded.put("a", "late", version=2)
    embedded.delete("a", version=4, actor="bob", reason="过期")
    entity = {"source": "app", "entity_id": "a"}
    with pytest.raises(NotFound, match="version 9"):
        embedded.do("revert", **entity, to="9")

    embedded.do("revert", **entity, to="1", actor="eve")
    embedded.sync()

    (document,) = embedded.export()
    assert (document["chunks"], document["metadata"], document["acl"]) == (["first"], {"n": 1}, ["ann"])
    history = embedded.do("history", **entity)
    assert [(each.revision, each.op, each.outcome, each.actor) for each in history.events] == [
        ("4+1", "upsert", "published", "eve"),
        ("4", "delete", "applied", "bob"),
        ("3", "upsert", "deleted", None),
        ("2", "upsert", "stale", None),
        ("1", "upsert", "deleted", "ann"),
    ]
    assert history.events[1].reason == "过期"
    embedded.do("rebuild")
    assert embedded.do("history", **entity) == history
