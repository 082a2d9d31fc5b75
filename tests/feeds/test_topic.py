import hashlib
import io
import json
from contextlib import closing

import pytest
from kafka import KafkaProducer, TopicPartition
from minio.versioningconfig import VersioningConfig

from devtools.services.process import wait_until
from kappadex.schema import limits
from kappadex.schema.errors import Outage
from kappadex.schema.settings.feeds import TopicSettings
from kappadex.sources.topic import TopicSource
from tests.feeds.feed import following, readers, restore, sync, tenants
from tests.sources.memory_capture import Crash


def changes(topic, **options):
    return TopicSource(TopicSettings(type="topic", **{"url": topic.url} | options))


def test_changes_are_captured_once_through_a_crash_and_a_restore(topic, capture):
    source = changes(topic, tenant="acme")
    for text in "ABA":
        topic.send({"entity_id": "a", "text": text})
    topic.send(
        {"entity_id": "b", "text": "新", "version": 2, "tenant": "other", "source": "docs"}, partition=1
    )
    topic.send({"entity_id": "b", "text": "旧", "version": 1, "tenant": "other"}, partition=1)
    topic.send({"entity_id": "c", "text": "C"})
    topic.send({"entity_id": "c", "op": "delete"})
    capture.crash_after = 0
    with pytest.raises(Crash):
        sync(source, capture)
    assert sync(source, capture) == {"a": "A", "b": "新"}
    count = len(capture.events)
    sync(source, capture)
    assert len(capture.events) == count
    restore(capture, {})
    assert sync(source, capture) == {"a": "A", "b": "新"}
    assert len({event.event_id for event in capture.events}) == 7
    assert tenants(capture) == [("acme", "a"), ("other", "b")]


def test_a_bad_record_blocks_nothing_and_shows_until_it_is_put_right(topic, capture):
    topic.send({"entity_id": "a", "text": "secret", "acl": ["ann", "bob"], "version": 1})
    topic.send({"entity_id": "a", "txet": "public", "acl": ["ann", "eve"], "version": 3})
    topic.send({"entity_id": "a", "op": "acl", "acl": ["ann"], "version": 2})
    topic.send(b"\xff secret")
    topic.send({"entity_id": "b", "source": "other", "text": "secret"}, key=b"b")
    topic.send({"entity_id": "c", "text": "C"})
    sync(changes(topic), capture)
    capture.problems = {}
    assert sync(changes(topic), capture) == {"a": "secret", "c": "C"}
    assert readers(capture)["a"] == ("ann",)
    assert len(capture.problems) == 3
    assert "txet: unknown key" in capture.problems["default/a"]
    assert "secret" not in json.dumps(capture.state)
    topic.send({"entity_id": "a", "text": "public", "acl": ["ann", "eve"], "version": 3})
    topic.send({"entity_id": "b", "text": "B"}, key=b"b")
    assert sync(changes(topic, dismiss=["partition 0 offset 3"]), capture)["a"] == "public"
    assert readers(capture)["a"] == ("ann", "eve")
    assert capture.problems == {}


def test_an_object_is_copied_only_from_the_buckets_and_only_if_it_is_the_one_named(topic, capture, s3):
    client = s3.client()
    bucket, other = (s3.new_bucket_url().split("/")[2] for _ in range(2))
    client.set_bucket_versioning(bucket, VersioningConfig("Enabled"))

    def put(bucket, key, content):
        return client.put_object(bucket, key, io.BytesIO(content), len(content)).version_id

    first = put(bucket, "in/手册.md", b"first")
    put(bucket, "in/手册.md", b"second")
    put(bucket, "in/big.md", bytes(limits.DOCUMENT_BYTES + 1))
    put(bucket, "inner/x.md", b"private")
    put(other, "in/x.md", b"private")
    url = f"s3://{bucket}/in/手册.md"
    records = {
        "latest": {"content_url": url, "content_sha256": hashlib.sha256(b"second").hexdigest()},
        "pinned": {"content_url": url, "content_version": first},
        "replaced": {"content_url": url, "content_sha256": hashlib.sha256(b"first").hexdigest()},
        "no version": {"content_url": url, "content_version": "x"},
        "missing": {"content_url": f"s3://{bucket}/in/none.md"},
        "big": {"content_url": f"s3://{bucket}/in/big.md"},
        "other bucket": {"content_url": f"s3://{other}/in/x.md"},
        "other folder": {"content_url": f"s3://{bucket}/inner/x.md"},
        "dots": {"content_url": f"s3://{bucket}/in/../inner/x.md"},
        "not s3": {"content_url": f"{s3.endpoint}/{bucket}/inner/x.md"},
    }
    for entity_id, fields in records.items():
        topic.send({"entity_id": entity_id, **fields})
    assert sync(changes(topic, buckets=[f"{bucket}/in"]), capture) == {"latest": "second", "pinned": "first"}
    assert capture.problems.keys() == {f"default/{name}" for name in list(records)[2:]}
    assert "outside" in capture.problems["default/dots"]


def test_refused_keys_delay_a_record_and_do_not_park_it(topic, capture, s3, monkeypatch):
    bucket = s3.new_bucket_url().split("/")[2]
    s3.client().put_object(bucket, "a.txt", io.BytesIO(b"A"), 1)
    topic.send({"entity_id": "a", "content_url": f"s3://{bucket}/a.txt"})
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "outdated")
        with pytest.raises(Outage):
            sync(changes(topic, buckets=[bucket]), capture)
    assert sync(changes(topic, buckets=[bucket]), capture) == {"a": "A"}


def test_a_range_that_retention_took_is_reported(topic, capture):
    topic.send({"entity_id": "a", "text": "A"})
    sync(changes(topic), capture)
    for name in "bcd":
        topic.send({"entity_id": name, "text": name})
    topic.admin.delete_records({TopicPartition(topic.name, 0): 3})
    for _ in range(2):
        assert sync(changes(topic), capture) == {"a": "A", "d": "d"}
        assert capture.problems.keys() == {"partition 0 offsets 1-2"}


def test_a_topic_that_was_created_again_is_read_from_its_start(topic, capture, kafka):
    def send(*names):
        with closing(KafkaProducer(bootstrap_servers=kafka.address)) as producer:
            for name in names:
                value = json.dumps({"entity_id": name, "text": name}).encode()
                producer.send(topic.name, value, partition=0).get(60)

    send("a")
    sync(changes(topic), capture)
    topic.admin.delete_topics([topic.name])
    wait_until(lambda: topic.name not in topic.admin.list_topics(), "the topic to go")
    with pytest.raises(Outage, match="no topic"):
        sync(changes(topic), capture)
    topic.create()
    send("b", "c")
    assert sync(changes(topic), capture).keys() == {"a", "b", "c"}
    assert len(capture.problems) == 1


def test_following_notices_a_new_partition_and_skips_aborted_records(topic, capture, kafka):
    with following(changes(topic), capture) as until:
        topic.send({"entity_id": "a", "text": "A"})
        until(lambda: "a" in capture.texts())
        topic.admin.create_partitions({topic.name: 3})
        topic.send({"entity_id": "b", "text": "B"}, partition=2)
        with closing(KafkaProducer(bootstrap_servers=kafka.address, transactional_id=topic.name)) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            producer.send(topic.name, b'{"entity_id": "aborted", "text": ""}').get(60)
            producer.abort_transaction()
        until(lambda: "b" in capture.texts())
    assert sync(changes(topic), capture) == {"a": "A", "b": "B"}
