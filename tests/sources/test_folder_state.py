"""Crashes, new epochs and changed settings."""

import copy
import random
from contextlib import suppress

import pytest

from kappadex.schema.errors import Refused
from kappadex.sources import listing_reconciler
from tests.sources.folders import Docs
from tests.sources.listed import numbered
from tests.sources.memory_capture import Crash


def crash(docs, after=0, **keys):
    docs.capture.crash_after = after
    with pytest.raises(Crash):
        docs.sync(**keys)


def readers(docs):
    return {state.readers for state in docs.capture.live().values()}


def test_a_crash_loses_nothing_though_the_files_are_put_back(tmp_path):
    files = numbered(3)
    docs = Docs(tmp_path, files)
    docs.write({"000.md": "Changed.", "new.md": "New."})
    crash(docs)
    docs.write({"000.md": files["000.md"]})
    docs.remove(["new.md"])
    docs.sync()
    assert docs.texts() == files
    docs.remove(["001.md"])
    crash(docs)
    docs.write({"001.md": files["001.md"]})
    assert docs.sync() == [("upsert", "001.md")]


def test_a_crash_repeats_one_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(listing_reconciler, "BATCH_CHANGES", 2)
    docs = Docs(tmp_path)
    docs.write(numbered(8))
    crash(docs, after=2)
    assert docs.sync() == [("upsert", name) for name in list(numbered(8))[4:]]


def test_changed_readers_reach_the_documents(tmp_path):
    docs = Docs(tmp_path, numbered(2))
    assert [op for op, _ in docs.sync(acl=["alice", "bob"])] == ["acl", "acl"]
    crash(docs, acl=["eve"])
    docs.sync(acl=["alice", "bob"])
    assert readers(docs) == {("alice", "bob")}
    docs.sync(require_readers=True)
    assert readers(docs) == {()}
    docs.sync()
    assert readers(docs) == {("*",)}
    assert docs.sync() == []


def test_a_revocation_does_not_wait_for_a_missing_folder(tmp_path):
    docs = Docs(tmp_path, numbered(2))
    docs.path.rename(tmp_path / "away")
    with pytest.raises(Refused):
        docs.sync(acl=["alice"])
    assert readers(docs) == {("alice",)}


def test_a_file_that_comes_back_does_not_bring_old_readers(tmp_path):
    docs = Docs(tmp_path, numbered(2))
    docs.sync(acl=["alice"])
    docs.remove(["000.md"])
    docs.sync(acl=["alice"])
    docs.write(numbered(1))
    docs.sync()
    assert readers(docs) == {("*",)}


def test_changed_metadata_and_tenant_reach_the_documents(tmp_path):
    docs = Docs(tmp_path, numbered(3))
    docs.sync(metadata={"team": "legal"})
    assert [payload.metadata for payload in docs.capture.documents().values()] == [{"team": "legal"}] * 3
    docs.sync(tenant="acme")
    assert [entity.tenant for entity in docs.capture.entities()] == ["acme"] * 3


@pytest.mark.parametrize("state", ["empty", "older", "newer"])
def test_a_new_epoch_is_reconciled_against_the_log(tmp_path, state):
    docs = Docs(tmp_path, numbered(4))
    older, commits = copy.deepcopy(docs.capture.state), list(docs.capture.commits)
    docs.write({"000.md": "Changed.", "new.md": "New."})
    docs.remove(["001.md"])
    docs.sync()
    if state == "newer":
        docs.capture.commits = commits
    else:
        docs.capture.state = older if state == "older" else {}
        docs.write(numbered(1))
        docs.remove(["new.md"])
    docs.capture.epoch += 1
    docs.sync()
    assert docs.texts() == {path.name: path.read_text() for path in docs.path.iterdir()}
    assert docs.sync() == []


def test_a_restore_with_an_empty_folder_is_held(tmp_path):
    docs = Docs(tmp_path, numbered(4))
    docs.remove(numbered(4))
    docs.capture.state, docs.capture.epoch = {}, 1
    with pytest.raises(Refused, match="4 of its 4"):
        docs.sync()


def test_any_history_with_crashes_ends_equal_to_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(listing_reconciler, "BATCH_CHANGES", 2)
    chance, docs, files = random.Random(1), Docs(tmp_path), {}
    for _ in range(60):
        for name in chance.sample(list(numbered(6)), 2):
            if name in files and chance.random() < 0.5:
                docs.remove([name])
                del files[name]
            else:
                files |= docs.write({name: chance.choice("AB")})
        keys = {
            "tenant": chance.choice("aaab"),
            "acl": [chance.choice("xxy")],
            "metadata": {"n": chance.choice("112")},
        }
        docs.capture.crash_after, docs.capture.confirmation = chance.choice([0, 1, 2, None]), True
        with suppress(Crash):
            docs.sync(**keys)
            assert docs.texts() == files
            assert readers(docs) <= {tuple(keys["acl"])}
            for entity, payload in docs.capture.documents().items():
                assert (entity.tenant, payload.metadata) == (keys["tenant"], keys["metadata"])
