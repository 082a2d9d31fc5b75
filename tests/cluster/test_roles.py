"""Roles that run apart, on the real services."""

import hashlib
import json
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaProducer

from kappadex.schema.errors import Refused
from tests.cluster.running import says, stop
from tests.support.driver import Driver, eventually
from tests.support.fixtures import cluster_config


def found(client, query, **request):
    answer = client.post("/v1/search", json={"query": query, **request})
    assert answer.status_code == 200, answer.text
    return {hit["entity_id"]: hit["text"] for hit in answer.json()["hits"]}


def test_each_role_runs_by_itself_and_one_process_captures_a_source(cluster, tmp_path):
    documents = tmp_path / "documents"
    documents.mkdir()
    (documents / "退款.md").write_text("退款期限为十四天。", encoding="utf-8")
    cluster.configure(
        sources={"docs": {"type": "folder", "path": str(documents)}}, index={"mirror_seconds": 0.2}
    ).start(roles=())
    capture = cluster.spawn("run", "--role", "capture")
    eventually(lambda: cluster.status().lag_events == 1)
    spare, mirror = cluster.spawn("run", "--role", "capture"), cluster.spawn("run", "--role", "mirror")

    with closing(Driver(tmp_path / "replica", **cluster.config)) as replica:
        replica.configure(index={"patience_seconds": 0.5})
        early = replica.spawn("run", "--role", "api")
        says(early, "Not answering searches yet. No process is indexing.")
        stop(early)
        index = cluster.spawn("run", "--role", "index")
        api, client = replica.serve("--role", "api")
        eventually(lambda: found(client, "退款") == {"退款.md": "退款期限为十四天。"})

        says(spare, "Standing by: another process captures the source docs.")
        capture.kill()
        (documents / "退款.md").write_text("退款期限为三十天。", encoding="utf-8")
        eventually(lambda: found(client, "退款") == {"退款.md": "退款期限为三十天。"})
        assert sum(cluster.index.ends().values()) == 2
        eventually(lambda: cluster.status().mirror_lag_events == 0)
        stop(api, index, spare, mirror)


def test_the_compose_configuration_indexes_a_folder_and_what_another_program_writes(
    tmp_path, kafka, s3, postgres, chroma
):
    documents, topic = tmp_path / "documents", "kappadex"
    documents.mkdir()
    (documents / "a.md").write_text("From the folder.")
    text = (Path(__file__).parents[2] / "deploy/kappadex.toml").read_text()
    for theirs, ours in {
        "/var/lib/kappadex/data": tmp_path / "data",
        '"/documents"': f'"{documents}"',
        "kafka:9092": kafka.address,
        "minio:9000": s3.address,
        "postgresql://kappadex@postgres:5432/kappadex": postgres.new_database_url(),
        "chroma:8000": chroma.address,
        "0.0.0.0": "127.0.0.1",
        "port = 8420": "port = 0",
    }.items():
        assert theirs in text
        text = text.replace(theirs, str(ours))
    assert "embedder" not in tomllib.loads(text)

    with closing(Driver(tmp_path / "compose")) as driver:
        (driver.folder / "kappadex.toml").write_text(text + '\n[embedder]\ntype = "hash"\n')
        process, client = driver.serve()

        key = json.dumps(["default", "wiki", "政策"], ensure_ascii=False, separators=(",", ":")).encode()
        payload = b'{"format":1,"salt":7}\n' + "来自另一个程序。".encode()
        entity, ref = hashlib.sha256(key).hexdigest()[:32], hashlib.sha256(payload).hexdigest()
        (tmp_path / "payload").write_bytes(payload)
        s3.client().fput_object(
            "kappadex", f"main/payloads/{entity[:2]}/{entity}-{ref}", tmp_path / "payload"
        )
        event = {"source": "wiki", "entity_id": "政策", "op": "upsert", "version": 7, "payload_ref": ref}
        with closing(KafkaProducer(bootstrap_servers=kafka.address)) as producer:
            for each in event, event | {"occurred_at": "2026-03-01T09:00:00Z"}:
                producer.send(topic, key=key, value=json.dumps(each).encode()).get(60)

        eventually(lambda: found(client, "程序") == {"a.md": "From the folder.", "政策": "来自另一个程序。"})
        assert "occurred_at" in client.get("/v1/failures").text
        stop(process)


def test_the_catalog_of_another_index_is_refused_and_a_shared_chroma_mixes_nothing(
    cluster, request, tmp_path
):
    cluster.put("mine", "Same words.")
    cluster.sync()
    with closing(Driver(tmp_path / "other", **cluster_config(request))) as other:
        other.write(*({"entity_id": "mine", "text": text} for text in ("Old words.", "Other words.")))
        other.sync()
        assert [hit.text for hit in other.search("words").hits] == ["Other words."]
        other.stop()
        assert [hit.text for hit in cluster.search("words").hits] == ["Same words."]
        before = cluster.export()
        cluster.stop()

        other.configure(catalog=cluster.config["catalog"])
        for standing in False, True:
            with pytest.raises(Refused, match="belongs to another index"):
                other.start(standing=standing)
    assert cluster.export() == before
    assert cluster.do("verify").passed
