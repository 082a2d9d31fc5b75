"""Watching. The periodic scan is minutes away unless a test brings it near."""

import os
import shutil
import unicodedata
from contextlib import contextmanager

import pytest
import watchfiles

from kappadex.schema.errors import Refused
from kappadex.sources import folder, folder_tree, folder_watch
from tests.sources.folders import Docs, unprivileged
from tests.sources.listed import following, numbered, until, write


@contextmanager
def watched(docs, **keys):
    """Enters once the scan that begins `follow` is over."""
    docs.write({"ready.md": "Written between sync and follow."})
    with following(docs.capture, docs.source(**keys)) as errors:
        until(lambda: "ready.md" in docs.texts())
        yield errors


def expect(docs, files):
    until(lambda: {name: text for name, text in docs.texts().items() if name != "ready.md"} == files)


def deletes(docs):
    return [event.entity_id for event in docs.capture.events if event.op == "delete"]


def test_only_touched_paths_are_examined(tmp_path, monkeypatch):
    docs = Docs(tmp_path, {"a.md": "A", "sub/b.md": "B", "c.md": "C"})
    with watched(docs, exclude=["drafts/"], ignore=[docs.path / "own"]):
        visited, visit = set(), folder_tree.Tree._visit
        monkeypatch.setattr(
            folder_tree.Tree,
            "_visit",
            lambda tree, path, *rest: visited.add(path) or visit(tree, path, *rest),
        )
        docs.write(dict.fromkeys(["drafts/x.md", "own/x.md", ".git/x.md"], "Left out."))
        docs.write({"a.md": "A2", "new/deep/d.md": "D", "e.png": ""})
        docs.remove(["c.md"])
        expect(docs, {"a.md": "A2", "sub/b.md": "B", "new/deep/d.md": "D"})
        docs.write(dict.fromkeys(["drafts/y.md", "own/y.md", ".git/y.md"], "Left out.") | {"a.md": "A3"})
        expect(docs, {"a.md": "A3", "sub/b.md": "B", "new/deep/d.md": "D"})
        assert docs.capture.skipped == {".png": 1}
        assert "sub/b.md" not in visited


def test_saving_as_editors_do_deletes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "SETTLE_SECONDS", 2)
    docs = Docs(tmp_path, {"a.md": "A", "b.md": "B", "c.md": "C"})
    with watched(docs):
        docs.write({"a.md.tmp": "A2"})
        (docs.path / "a.md.tmp").replace(docs.path / "a.md")
        (docs.path / "b.md").rename(docs.path / "b.md~")
        docs.write({"c.md": "C2"})
        expect(docs, {"a.md": "A2", "b.md": "B", "c.md": "C2"})  # so b.md has been missed by now
        docs.write({"b.md": "B2"})
        docs.remove(["c.md"])
        expect(docs, {"a.md": "A2", "b.md": "B2"})
    assert deletes(docs) == ["c.md"]


def test_folders_move_in_around_and_out(tmp_path):
    kept = {"a.md": "A"}
    docs = Docs(tmp_path, kept)
    write(tmp_path / "outside", {"deep/b.md": "B"})
    with watched(docs):
        (tmp_path / "outside").rename(docs.path / "in")
        expect(docs, kept | {"in/deep/b.md": "B"})
        (docs.path / "in").rename(docs.path / "moved")
        expect(docs, kept | {"moved/deep/b.md": "B"})
        docs.write({"moved/deep/b.md": "B2"})
        expect(docs, kept | {"moved/deep/b.md": "B2"})
        (docs.path / "moved").rename(tmp_path / "outside")
        expect(docs, kept)


def test_renaming_most_files_is_not_held(tmp_path):
    docs = Docs(tmp_path, numbered(12, "old/"))
    with watched(docs):
        (docs.path / "old").rename(docs.path / "new")
        expect(docs, {name.replace("old", "new"): text for name, text in numbered(12, "old/").items()})


def test_links_and_odd_names(tmp_path):
    decomposed = unicodedata.normalize("NFD", "café.md")
    docs = Docs(tmp_path, {"real/a.md": "A", decomposed: "Decomposed.", "café.md": "Composed."})
    for name, target in {"link.md": "real/a.md", "alias": "real", "zlias": "real", "loop": "."}.items():
        (docs.path / name).symlink_to(target)
    with watched(docs):
        docs.write({"real/a.md": "A2"})
        docs.remove(["café.md"])
        expect(docs, {"real/a.md": "A2", "link.md": "A2", "café.md": "Decomposed."})
        docs.write({os.fsdecode(b"\xff.md"): "Latin-1."})
        until(lambda: list(docs.capture.problems) == ["\\udcff.md"])
        docs.write({decomposed: "Still watched."})
        expect(docs, {"real/a.md": "A2", "link.md": "A2", "café.md": "Still watched."})
    assert deletes(docs) == []


def test_a_link_that_is_pointed_at_a_new_release_is_followed(tmp_path):
    docs = Docs(tmp_path)
    (tmp_path / "current").symlink_to(docs.path)
    with watched(docs, path=tmp_path / "current"):
        write(tmp_path / "release", {"a.md": "A"})
        (tmp_path / "next").symlink_to(tmp_path / "release")
        (tmp_path / "next").replace(tmp_path / "current")
        expect(docs, {"a.md": "A"})
        expect(docs, write(tmp_path / "release", {"a.md": "A2"}))


def test_removing_the_folder_is_held(tmp_path):
    docs = Docs(tmp_path, numbered(12))
    with watched(docs) as errors:
        shutil.rmtree(docs.path)
        until(lambda: errors)
        assert isinstance(errors.pop(), Refused)
    assert deletes(docs) == []


def test_a_slow_removal_is_held_from_half_way_and_stays_held(tmp_path):
    names = list(numbered(19))
    docs = Docs(tmp_path, numbered(19))
    with watched(docs) as errors:
        docs.remove(names[:8])
        until(lambda: len(deletes(docs)) == 8)
        docs.remove(names[8:12])
        until(lambda: errors)
        assert "12 of its 20" in str(errors.pop())
    with pytest.raises(Refused, match="12 of its 20"):
        docs.sync()
    docs.capture.confirmation = True
    assert len(docs.sync()) == 4


def test_an_unreadable_folder_leaves_the_others_watched():
    with unprivileged() as base:
        docs = Docs(base, {f"{number}/a.md": "A" for number in range(6)})
        for number in range(6):
            (docs.path / f".shut{number}").mkdir(mode=0)
        with watched(docs):
            expect(docs, files := docs.write({f"{number}/a.md": "A2" for number in range(6)}))
            expect(docs, files | docs.write({"new/b.md": "B"}))
            expect(docs, files | docs.write({"new/b.md": "B2"}))


def test_the_periodic_scan_finds_what_watching_cannot(tmp_path):
    docs = Docs(tmp_path, {"a.md": "A"})
    os.link(docs.path / "a.md", tmp_path / "hard-link.md")
    with watched(docs, scan_seconds=0.1):
        write(tmp_path, {"hard-link.md": "A2"})
        expect(docs, {"a.md": "A2"})


def test_a_folder_that_cannot_be_watched_is_scanned(tmp_path, monkeypatch, caplog):
    def refuse(*paths, **options):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(watchfiles, "watch", refuse)
    monkeypatch.setattr(folder_watch, "UNWATCHED_SECONDS", 0.1)
    docs = Docs(tmp_path, {})
    with watched(docs):
        expect(docs, docs.write({"a.md": "A"}))
    assert caplog.text.count("watch limit reached") == 1
