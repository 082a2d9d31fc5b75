import pytest
from minio.versioningconfig import ENABLED, VersioningConfig

from devtools.services.service import unique_name
from kappadex.log.mirror import Mirror
from kappadex.log.replay_reader import open_replay
from kappadex.schema.errors import BadInput, Outage
from tests.log.helpers import append, drain, events, once_back, zeros


def test_the_bucket_is_created_and_remove_clears_every_version(s3, opened):
    bucket, client = unique_name(), s3.client()
    _, store = opened(store={"url": f"s3://{bucket}"})
    store.put({"k": b"unversioned", "k2": b"kept"})
    client.set_bucket_versioning(bucket, VersioningConfig(ENABLED))
    store.put({"k": b"first"})
    client.remove_object(bucket, "k")
    store.put({"k": b"second"})
    store.remove(["k"])
    assert [found.object_name for found in client.list_objects(bucket, "k", include_version=True)] == ["k2"]


def test_missing_and_wrong_keys_are_named(s3, opened, monkeypatch):
    store = {"url": s3.new_bucket_url()}
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
    with pytest.raises(Outage, match="SignatureDoesNotMatch"):
        opened(store=store)
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(BadInput, match="AWS_SECRET_ACCESS_KEY"):
        opened(store=store)


def test_the_mirror_outlasts_an_outage(s3, opened):
    log, store = opened(store={"url": s3.new_bucket_url()})
    mirror = Mirror(log, store)
    expected = append(log, events(20))
    mirror.flush()
    s3.stop()
    try:
        append(log, events(30), expected)
        for call in (
            mirror.flush,
            lambda: store.put({"a": b"", "b": b""}),
            lambda: list(store.list("")),
            lambda: store.remove(["a"]),
        ):
            with pytest.raises(Outage, match="the store at s3://"):
                call()
    finally:
        s3.start()
    assert once_back(mirror.flush) == 30
    ends = log.ends()
    assert drain(open_replay(log, store, zeros(ends), mirror_only=True), zeros(ends), ends) == expected
