import os
import threading
import time
import unicodedata
from types import SimpleNamespace

import pytest

from kappadex.schema import limits
from kappadex.schema.errors import BadInput
from kappadex.sources import folder_tree, listing_reconciler
from tests.sources.folders import Docs, unprivileged
from tests.sources.listed import numbered


@pytest.fixture
def reads(monkeypatch):
    """The files that were opened."""
    names, read = [], folder_tree.Tree.read
    monkeypatch.setattr(
        folder_tree.Tree, "read", lambda tree, item: names.append(item.locator) or read(tree, item)
    )
    return names


def test_the_original_bytes_are_the_payload(tmp_path):
    docs = Docs(tmp_path)
    data = "退货政策\r\n".encode("gb18030")
    (docs.path / "政策").mkdir()
    (docs.path / "政策/退货.TXT").write_bytes(data)
    assert docs.sync(tenant="acme", acl=["alice"], metadata={"team": "legal"}) == [
        ("upsert", "政策/退货.TXT")
    ]
    assert list(docs.capture.documents().values()) == [(data, "text/plain", {"team": "legal"})]
    [event] = docs.capture.events
    assert (event.tenant, event.acl, event.version) == ("acme", ("alice",), None)


@pytest.mark.parametrize("modified_at", [0, 2**33])
def test_a_made_up_file_time_is_not_when_it_occurred(tmp_path, modified_at):
    docs = Docs(tmp_path)
    docs.write({"a.md": "A"})
    os.utime(docs.path / "a.md", (modified_at, modified_at))
    docs.sync()
    assert docs.capture.events[0].occurred_at == docs.capture.events[0].logged_at
    docs.write({"a.md": "B"})
    os.utime(docs.path / "a.md", (modified_at, modified_at))
    docs.sync()
    edited_at = (docs.path / "a.md").stat().st_ctime
    assert docs.capture.events[1].occurred_at.timestamp() == pytest.approx(edited_at, abs=1e-5, rel=0)


def test_a_file_deleted_while_stopped_gives_one_delete_and_no_reads(tmp_path, reads):
    docs = Docs(tmp_path, numbered(5))
    reads.clear()
    docs.remove(["002.md"])
    assert docs.sync() == [("delete", "002.md")]
    assert docs.sync() == []
    assert reads == []


def test_a_touch_is_read_once_and_gives_no_event(tmp_path, reads):
    docs = Docs(tmp_path, {"a.md": "A"})
    reads.clear()
    os.utime(docs.path / "a.md", (1e9, 1e9))
    assert docs.sync() == docs.sync() == []
    assert reads == ["a.md"]


def test_a_rewrite_with_the_same_size_and_time_is_noticed(tmp_path):
    docs = Docs(tmp_path, {"a.md": "30 days"})
    before = (docs.path / "a.md").stat()
    docs.write({"a.md": "14 days"})
    os.utime(docs.path / "a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    docs.sync()
    assert docs.texts() == {"a.md": "14 days"}


def test_a_rewrite_within_a_coarse_clock_tick_is_noticed(tmp_path, monkeypatch):
    second = time.time_ns() // 10**9 * 10**9

    def coarse(real):
        def status(path):
            found = real(path)
            fields = {name: getattr(found, name) for name in ("st_mode", "st_size", "st_ino", "st_mtime")}
            return SimpleNamespace(**fields, st_mtime_ns=second, st_ctime_ns=second)

        return status

    stats = {"lstat": coarse(os.lstat), "fstat": coarse(os.fstat)}
    monkeypatch.setattr(folder_tree, "os", SimpleNamespace(**vars(os) | stats))
    monkeypatch.setattr(folder_tree, "time", SimpleNamespace(time_ns=lambda: second + 10**9))
    docs = Docs(tmp_path, {"a.md": "30 days"})
    docs.write({"a.md": "14 days"})
    docs.sync()
    assert docs.texts() == {"a.md": "14 days"}


def test_what_is_no_document_is_left_out(tmp_path):
    docs = Docs(tmp_path)
    docs.write({"a.md": "A", "sub/b.md": "B", "a.PNG": "", "b.png": "", "LICENSE": ""})
    left_out = [".env.md", ".git/c.md", "a.md~", "~$report.docx", "#a.md#", "a.md.tmp", "own/store/d.json"]
    docs.write(dict.fromkeys(left_out, "Left out."))
    (tmp_path / "secret.md").write_text("Outside.")
    os.mkfifo(docs.path / "pipe.md")
    links = {
        "inside.md": "sub/b.md",
        "outside.md": "../secret.md",
        "outside": "..",
        "hidden.md": ".env.md",
        "stored.json": "own/store/d.json",
        "sub/loop": "..",
        "self.md": "self.md",
        "broken.md": "nothing.md",
    }
    for name, target in links.items():
        (docs.path / name).symlink_to(target)
    docs.sync(ignore=[docs.path / "own"])
    assert docs.texts() == {"a.md": "A", "sub/b.md": "B", "inside.md": "B"}
    assert docs.capture.skipped == {".png": 2, "other": 1, "special": 1, "link": 6}
    assert docs.capture.problems == {}


def test_the_data_folder_cannot_be_the_source(tmp_path):
    with pytest.raises(BadInput, match="own data or store folder"):
        Docs(tmp_path).source(ignore=[tmp_path / "docs"])


def test_include_and_exclude(tmp_path):
    docs = Docs(tmp_path)
    docs.write(dict.fromkeys(["a.md", "a.txt", "x/b.md", "x/drafts/c.md", "old-1.md", "old-2.md"], "Text."))
    docs.sync(include=["*.md"], exclude=["drafts/", "old-*", "!old-2.md"])
    assert sorted(docs.texts()) == ["a.md", "old-2.md", "x/b.md"]
    assert docs.sync(include=["*.md"], exclude=["drafts/", "old-*"]) == [("delete", "old-2.md")]
    with pytest.raises(BadInput, match="`exclude` has a malformed pattern"):
        docs.source(exclude=["a\\"])


def test_names_are_normalised_and_bad_ones_reported(tmp_path):
    decomposed = unicodedata.normalize("NFD", "été/café.md")
    docs = Docs(tmp_path, {decomposed: "Decomposed."})
    assert docs.texts() == {"été/café.md": "Decomposed."}
    deep = "/".join(["d" * 200] * 6) + ".md"
    docs.write({"été/café.md": "Composed.", os.fsdecode(b"\xff.md"): "Latin-1.", deep: "Deep."})
    docs.sync()
    assert docs.texts() == {"été/café.md": "Composed."}
    assert "different Unicode forms" in docs.capture.problems["été/café.md"]
    assert "not valid Unicode" in docs.capture.problems["\\udcff.md"]
    assert "longer than" in docs.capture.problems[deep]


def test_a_file_over_the_limit_is_not_read_and_keeps_its_last_version(tmp_path, reads):
    docs = Docs(tmp_path, {"big.md": "Small."})
    reads.clear()
    os.truncate(docs.path / "big.md", limits.DOCUMENT_BYTES + 1)
    docs.write({"b.md": "B"})
    docs.sync()
    assert (docs.texts(), reads) == ({"big.md": "Small.", "b.md": "B"}, ["b.md"])
    assert "the limit is" in docs.capture.problems["big.md"]
    docs.write({"big.md": "Small again."})
    docs.sync()
    assert docs.capture.problems == {}


def test_what_cannot_be_read_is_reported_and_not_deleted():
    with unprivileged() as base:
        files = {"a.md": "A", "shut/deep/b.md": "B", "listed/c.md": "C"}
        docs = Docs(base, files)
        for name, mode in {"a.md": 0, "shut": 0, "listed": 0o400}.items():
            (docs.path / name).chmod(mode)
        docs.write({"d.md": "D"})
        assert docs.sync() == [("upsert", "d.md")]
        assert sorted(docs.capture.problems) == ["a.md", "listed/c.md", "shut"]
        assert all("Permission denied" in cause for cause in docs.capture.problems.values())
        for name in ("a.md", "shut", "listed"):
            (docs.path / name).chmod(0o700)
        assert (docs.sync(), docs.capture.problems) == ([], {})


def test_commits_are_bounded_and_deletes_go_first(tmp_path, monkeypatch):
    monkeypatch.setattr(listing_reconciler, "BATCH_CHANGES", 4)
    monkeypatch.setattr(listing_reconciler, "BATCH_BYTES", 1000)
    docs = Docs(tmp_path, numbered(6))
    docs.remove(["000.md"])
    docs.write({f"big{number}.md": "x" * 600 for number in range(3)})
    docs.sync()
    assert [[event.op for event in commit] for commit in docs.capture.commits] == [
        ["upsert"] * 4,
        ["upsert"] * 2,
        ["delete"],
        ["upsert"] * 2,
        ["upsert"],
    ]


def test_a_stopped_scan_deletes_nothing(tmp_path):
    docs = Docs(tmp_path, numbered(3))
    stop = threading.Event()
    stop.set()
    docs.capture.confirmation = True
    docs.source().sync(docs.capture, stop)
    assert docs.texts() == numbered(3)
