"""What both stores promise."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

KEYS = sorted(["a-b", "a/b", "a/b-1", "a/c/d", "a/c/e", "a/c0", "a0", "b/中 文+%.json"])


@pytest.fixture(params=["folder", "s3"])
def store(request, opened):
    url = request.getfixturevalue("s3").new_bucket_url() if request.param == "s3" else "objects"
    store = opened(store={"url": url})[1]
    store.remove([listed.key for listed in store.list("")])
    return store


def keys(store, prefix="", **options):
    return [listed.key for listed in store.list(prefix, **options)]


def test_objects_come_back_exactly(store):
    objects = {"empty": b"", "x/binary": bytes(range(256)), "x/large": b"\0" * 6_000_000, "x/y/文": b"z"}
    store.put(objects)
    store.put({})
    assert {key: store.get(key) for key in objects} == objects
    assert [store.get(key) for key in ("missing", "x", "x/y/missing", "z/missing")] == [None] * 4
    assert all(abs(listed.modified_at - time.time()) < 3600 for listed in store.list(""))


def test_listing_is_ordered_and_honours_prefix_and_after(store):
    store.put(dict.fromkeys(KEYS, b"x"))
    for prefix in ("", "a", "a/", "a/b", "a/c", "a/c/", "b/中", "none/"):
        for after in ("", "a", "a/b", "a/c/", "a/c/d", "a0", "z"):
            assert keys(store, prefix, after=after) == [k for k in KEYS if k.startswith(prefix) and k > after]


def test_remove_takes_only_the_named_keys(store):
    store.put(dict.fromkeys(KEYS, b"x"))
    store.remove(iter(["a/b", "missing", "none/missing"]))
    assert keys(store) == [key for key in KEYS if key != "a/b"]
    assert store.get("a/b") is None


def test_a_listing_longer_than_a_page_is_whole(store):
    objects = {f"p/{n % 7}/{n}": b"x" for n in range(1010)}
    store.put(objects)
    assert keys(store, "p/") == sorted(objects)


def test_an_object_is_whole_beside_other_writers(store):
    versions = [bytes([n]) * 100_000 for n in range(16)]

    def put_and_get(version):
        store.put({"k": version})
        store.remove([])
        return store.get("k")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(put_and_get, versions)) <= set(versions)
    assert keys(store) == ["k"]
