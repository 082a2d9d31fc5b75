import errno
import os
import shutil
import subprocess
import sys

import pytest

from kappadex.log.folder_store import FolderStore
from kappadex.schema.errors import BadInput, Outage


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("clear", [lambda store, _: store.remove([]), lambda _, root: FolderStore(root)])
def test_text_left_by_a_crash_is_unlisted_and_then_cleared(tmp_path, clear):
    store = FolderStore(tmp_path)
    script = """
import os, pathlib, sys
from kappadex.log.folder_store import FolderStore
os.replace = lambda *_: os._exit(9)
FolderStore(pathlib.Path(sys.argv[1])).put({"payloads/ab/k": b"secret"})
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    assert len(files(tmp_path)) == 1
    assert list(store.list("")) == []
    clear(store, tmp_path)
    assert files(tmp_path) == []


@pytest.mark.parametrize("count", [1, 40])
def test_every_file_and_folder_is_synced(tmp_path, monkeypatch, count):
    store = FolderStore(tmp_path)
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    store.put({f"a/{n % 9}/{n}": b"x" for n in range(count)})
    assert {path.stat().st_ino for path in (tmp_path, tmp_path / "a", *tmp_path.glob("a/**/*"))} <= synced


def test_a_full_disk_is_an_outage_and_changes_nothing(tmp_path, monkeypatch):
    store = FolderStore(tmp_path)
    store.put({"k": b"old"})

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Outage, match="No space"):
        store.put({"k": b"new"})
    assert [file.read_bytes() for file in files(tmp_path)] == [b"old"]


def test_a_vanished_store_is_an_outage_and_not_empty(tmp_path):
    store = FolderStore(tmp_path / "store")
    shutil.rmtree(tmp_path / "store")
    for call in (lambda: store.get("k"), lambda: list(store.list("")), lambda: store.put({"k": b""})):
        with pytest.raises(Outage):
            call()


@pytest.mark.parametrize("key", ["../k", "/k", "a//k", ".staging/k", ""])
def test_a_key_stays_inside_the_folder(tmp_path, key):
    with pytest.raises(BadInput):
        FolderStore(tmp_path / "store").put({key: b""})
