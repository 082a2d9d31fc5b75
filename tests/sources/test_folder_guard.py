import shutil

import pytest

from kappadex.schema.errors import NotFound, Outage, Refused
from kappadex.sources import listing_reconciler
from tests.sources.folders import Docs, unprivileged
from tests.sources.listed import numbered, write
from tests.sources.memory_capture import Crash


@pytest.mark.parametrize(("known", "deleting"), [(2, 1), (3, 2), (6, 3), (20, 10)])
def test_ordinary_deletes_pass(tmp_path, known, deleting):
    docs = Docs(tmp_path, numbered(known))
    docs.remove(numbered(deleting))
    assert docs.sync() == [("delete", name) for name in numbered(deleting)]


@pytest.mark.parametrize(
    ("known", "deleting", "cause"), [(1, 1, "is empty"), (9, 9, "is empty"), (9, 5, "gone")]
)
def test_a_mass_delete_is_held_until_confirmed(tmp_path, known, deleting, cause):
    docs = Docs(tmp_path, numbered(known))
    docs.remove(numbered(deleting))
    with pytest.raises(Refused, match=f"{deleting} of its {known} .*{cause}.*kappadex confirm-deletes docs"):
        docs.sync()
    assert docs.texts() == numbered(known)
    docs.capture.confirmation = True
    assert docs.sync() == [("delete", name) for name in numbered(deleting)]
    assert docs.sync() == []


def test_a_missing_folder_is_held_and_costs_nothing_when_it_is_back(tmp_path):
    docs = Docs(tmp_path, numbered(2))
    docs.path.rename(tmp_path / "away")
    with pytest.raises(Refused, match="does not exist"):
        docs.sync()
    (tmp_path / "away").rename(docs.path)
    assert docs.sync() == []
    shutil.rmtree(docs.path)
    docs.capture.confirmation = True
    with pytest.raises(NotFound, match="does not exist"):
        docs.sync()
    assert docs.texts() == {}


def test_an_unreadable_folder_deletes_nothing_even_if_confirmed():
    with unprivileged() as base:
        docs = Docs(base, numbered(2))
        docs.path.chmod(0)
        docs.capture.confirmation = True
        with pytest.raises(Outage, match="Permission denied"):
            docs.sync()
        assert docs.texts() == numbered(2)


def test_upserts_pass_a_hold_and_do_not_outvote_it(tmp_path):
    docs = Docs(tmp_path, numbered(4))
    docs.remove(numbered(4))
    docs.write(numbered(10, "other/"))
    for _ in range(2):
        with pytest.raises(Refused, match="4 of its 4"):
            docs.sync()
        assert docs.texts() == numbered(4) | numbered(10, "other/")
    docs.capture.confirmation = True
    docs.sync()
    docs.remove(numbered(4, "other/"))
    assert len(docs.sync()) == 4


def test_replacing_the_only_file_passes(tmp_path):
    docs = Docs(tmp_path, {"a.md": "A"})
    docs.remove(["a.md"])
    docs.write({"b.md": "B"})
    docs.sync()
    assert docs.texts() == {"b.md": "B"}


def test_moving_every_file_passes_also_across_a_crash(tmp_path, monkeypatch):
    monkeypatch.setattr(listing_reconciler, "BATCH_CHANGES", 2)
    docs = Docs(tmp_path, numbered(9, "old/"))
    (docs.path / "old").rename(docs.path / "new")
    docs.capture.crash_after = 3
    with pytest.raises(Crash):
        docs.sync()
    docs.sync()
    assert sorted(docs.texts()) == list(numbered(9, "new/"))


def test_one_moved_copy_does_not_excuse_many(tmp_path):
    docs = Docs(tmp_path, dict.fromkeys(numbered(9), "Same."))
    docs.remove(numbered(9))
    docs.write({"kept.md": "Same."})
    with pytest.raises(Refused, match="8 of its 9"):
        docs.sync()


def test_another_path_deletes_nothing_by_surprise_in_either_direction(tmp_path):
    docs = Docs(tmp_path, numbered(9) | {"only-docs.md": "Docs."})
    write(tmp_path / "notes", numbered(9) | {"only-notes.md": "Notes."})
    for path in (tmp_path / "notes", tmp_path / "notes", docs.path):
        with pytest.raises(Refused, match=f"the source now reads {path}"):
            docs.sync(path=path)
        assert len(docs.texts()) == 11
    docs.capture.confirmation = True
    assert docs.sync() == [("delete", "only-notes.md")]


def test_a_folder_that_moved_whole_goes_on_as_before(tmp_path):
    docs = Docs(tmp_path, numbered(3))
    docs.path = docs.path.rename(tmp_path / "moved")
    assert docs.sync() == []
    docs.remove(["000.md"])
    assert docs.sync() == [("delete", "000.md")]
