import gzip
import io
import random
from types import SimpleNamespace

import pytest
import urllib3

from kappadex.log.factory import open_log, open_store
from kappadex.schema import limits
from kappadex.schema.errors import Outage, Refused
from kappadex.schema.settings import Settings
from kappadex.sources import bucket as bucket_module
from tests.sources.listed import configure, following, numbered, sync, until
from tests.sources.memory_capture import MemoryCapture


class Bucket:
    def __init__(self, s3, folder):
        self.client = s3.client()
        self.name = s3.new_bucket_url().split("/")[2]
        self.capture = MemoryCapture(folder)

    def put(self, key, data, **options):
        self.client.put_object(self.name, key, io.BytesIO(data), len(data), **options)

    def write(self, files):
        for name, text in files.items():
            self.put(f"docs/{name}", text.encode())
        return files

    def remove(self, names):
        for name in names:
            self.client.remove_object(self.name, f"docs/{name}")

    def source(self, **keys):
        return configure(self.capture, **{"type": "bucket", "url": f"s3://{self.name}/docs"} | keys)

    def sync(self, **keys):
        return sync(self.capture, self.source(**keys))


@pytest.fixture
def bucket(s3, tmp_path):
    return Bucket(s3, tmp_path)


@pytest.fixture
def wire(monkeypatch):
    """Makes the server list two keys a page, records what is fetched, and can fail later pages."""

    class Wire:
        fetched = ()
        failing = False

    connect = bucket_module.s3_client

    def paging_client(settings):
        client = connect(settings)
        execute = client._execute

        def paged(method, bucket_name=None, object_name=None, query_params=None, **options):
            if object_name:
                Wire.fetched += (object_name,)
            elif query_params and "list-type" in query_params:
                query_params["max-keys"] = "2"
                if Wire.failing and "continuation-token" in query_params:
                    raise urllib3.exceptions.ProtocolError("Connection reset")
            return execute(method, bucket_name, object_name, query_params=query_params, **options)

        client._execute = paged
        return client

    monkeypatch.setattr(bucket_module, "s3_client", paging_client)
    return Wire


def test_only_objects_with_a_new_etag_are_read(bucket, wire):
    files = bucket.write(numbered(3) | {"政策/退货 a+b%20.md": "三十天。"})
    bucket.write(dict.fromkeys([".git/a.md", "drafts/x/a.md", "logo.png", "empty/"], ""))
    bucket.put("docs-other/a.md", b"Another prefix.")
    bucket.sync(exclude=["drafts/"])
    assert (bucket.capture.texts(), bucket.capture.skipped) == (files, {".png": 1})
    wire.fetched = ()
    bucket.write({"000.md": "Changed.", "001.md": files["001.md"]})
    bucket.remove(["002.md"])
    assert bucket.sync(exclude=["drafts/"]) == [("delete", "002.md"), ("upsert", "000.md")]
    assert wire.fetched == ("docs/000.md",)


def test_a_listing_that_fails_on_page_two_deletes_nothing(bucket, wire):
    bucket.write(numbered(3))
    bucket.sync()
    wire.failing = bucket.capture.confirmation = True
    with pytest.raises(Outage, match="Connection reset"):
        bucket.sync()
    with pytest.raises(Outage, match="NoSuchBucket"):
        bucket.sync(url="s3://no-such-bucket/docs")
    assert bucket.capture.texts() == numbered(3)


def test_an_emptied_prefix_is_held_until_confirmed(bucket):
    bucket.write(numbered(3))
    bucket.sync()
    bucket.remove(numbered(3))
    with pytest.raises(Refused, match=r"3 of its 3 .* is empty"):
        bucket.sync()
    bucket.capture.confirmation = True
    assert bucket.sync() == [("delete", name) for name in numbered(3)]


def test_follow(bucket):
    bucket.write({"a.md": "A", "b.md": "B"})
    bucket.sync()
    with following(bucket.capture, bucket.source(scan_seconds=0.05)):
        bucket.write({"a.md": "A2"})
        bucket.remove(["b.md"])
        until(lambda: bucket.capture.texts() == {"a.md": "A2"})


def test_steady_turnover_passes_but_a_slow_emptying_is_held(bucket):
    names = list(bucket.write(numbered(12)))
    bucket.sync()

    def follow(*steps):
        """Takes one step before each listing."""
        steps = iter(steps)

        def wait(seconds):
            step = next(steps, None)
            return step is None or step()

        bucket.source().follow(bucket.capture, SimpleNamespace(wait=wait, is_set=lambda: False))

    def shrink():
        bucket.remove([names.pop(0) for _ in range(2)])

    def turn_over():
        names.extend(bucket.write(numbered(2, f"after-{names[0]}")))
        shrink()

    follow(*[turn_over] * 8)
    assert set(bucket.capture.texts()) == set(names)
    with pytest.raises(Refused, match="10 of its 12"):
        follow(*[shrink] * 5)


def test_large_and_packed_objects(bucket, wire, monkeypatch):
    packed = {"metadata": {"Content-Encoding": "gzip"}}
    bucket.put("docs/packed.md", gzip.compress(b"Packed."), **packed)
    bucket.put("docs/not-packed.md", b"Plain.", **packed)
    bucket.put("docs/swells.md", gzip.compress(bytes(limits.DOCUMENT_BYTES + 1)), **packed)
    bucket.put("docs/parts.pdf", random.Random(0).randbytes(6 * limits.MIB), part_size=5 * limits.MIB)
    bucket.put("docs/large.md", bytes(7 * limits.MIB))
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 6 * limits.MIB)
    assert bucket.sync() == [("upsert", "packed.md"), ("upsert", "parts.pdf")]
    assert next(iter(bucket.capture.documents().values())).content == b"Packed."
    assert sorted(bucket.capture.problems) == ["large.md", "not-packed.md", "swells.md"]
    assert bucket.sync() == []
    assert (wire.fetched.count("docs/parts.pdf"), wire.fetched.count("docs/large.md")) == (1, 0)


def test_a_kappadex_store_is_not_indexed(bucket, tmp_path):
    url = f"s3://{bucket.name}/docs/own"
    settings = Settings.model_validate({"data_dir": tmp_path / "own", "store": {"url": url}})
    store = open_store(settings)
    open_log(settings, store).close()
    store.put({"audit/a.json": b"{}", "specs/1.json": b"{}"})
    files = bucket.write({"a.md": "A", "own.md": "O", "own0.md": "Z", "training/epochs/000000.json": "{}"})
    bucket.sync()
    assert (bucket.capture.texts(), bucket.capture.skipped) == (files, {"kappadex store": 1})
    with pytest.raises(Refused, match="both a source and a kappadex store"):
        bucket.sync(url=url)
