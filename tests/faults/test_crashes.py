"""A process dies at one step. The documents then change back or go, and the index must equal a fresh one.

An indexer that compares its sources with its own notes sees nothing to do then, and stays wrong.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from kappadex.projections.index import Index
from kappadex.schema.changes import Change
from kappadex.service import restoring, writing
from kappadex.service.grants import operator
from tests.faults.helpers import SMALL_CHUNKS, chroma_rows, prose
from tests.support.driver import Driver

SECRET = "zyxwvut"
BEFORE = {
    "back.md": prose("kept", "旧的", "old"),
    "deleted.md": prose("stays", SECRET),
    "edited.md": prose("same", "first"),
    "untouched.md": prose("calm"),
}
DURING = BEFORE | {
    "back.md": prose("kept", "新的", "new", "more"),
    "deleted.md": prose("stays", "doomed", "too"),
    "edited.md": prose("same", "second"),
    "fleeting.md": prose("brief", "life"),
}
AFTER = {
    "back.md": BEFORE["back.md"],
    "edited.md": DURING["edited.md"],
    "untouched.md": BEFORE["untouched.md"],
}


def set_files(driver, files):
    folder = driver.folder / "docs"
    folder.mkdir(exist_ok=True)
    for file in folder.iterdir():
        if files.get(file.name) != file.read_text(encoding="utf-8"):
            file.unlink()
    for name, text in files.items():
        if not (folder / name).exists():
            (folder / name).write_text(text, encoding="utf-8")
    return driver.configure(sources={"docs": {"type": "folder", "path": "docs"}}, chunker=SMALL_CHUNKS)


def send_changes(driver, files, earlier=()):
    """The same documents without a folder. They are logged, and nothing is indexed yet."""
    changes = [
        {"entity_id": name, "text": text, "media_type": "text/markdown"} for name, text in files.items()
    ]
    changes += [{"entity_id": name, "op": "delete"} for name in earlier if name not in files]
    with Index(driver.configure(chunker=SMALL_CHUNKS).settings) as index:
        writing.write(index, operator(), [Change(source="docs", **change) for change in changes])
    return driver


def crash(driver, point, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "tests.faults.dying", point, *arguments],
        cwd=driver.folder,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == -signal.SIGKILL, f"It never got there: {done.stdout}{done.stderr}"


def run_once(driver):
    driver.sync()
    driver.indexer.settle()
    driver.stop()


def outcome(driver):
    """Of `run --once`, with no repair."""
    driver.sync()
    driver.indexer.settle()
    status, verification = driver.status(), driver.do("verify")
    assert verification.passed, verification.differences
    assert (status.pending, status.failed, status.mirror_lag_events, status.erasures_pending) == (0, 0, 0, 0)
    documents = {each["entity_id"]: each["chunks"] for each in driver.export()}
    found = sorted((hit.entity_id, hit.text) for hit in driver.search("few", k=100).hits)
    driver.stop()
    return documents, found, (status.documents, status.chunks), chroma_rows(driver, status.generation)


def lose_all_but_the_store(driver):
    for path in driver.settings.data_dir.iterdir():
        if path.name != "store":
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    with closing(Driver(tmp_path_factory.mktemp("fresh"))) as driver:
        result = outcome(set_files(driver, AFTER))
    assert {name: "\n\n".join(chunks) for name, chunks in result[0].items()} == AFTER
    assert len(result[3]) == 6
    return result


@pytest.fixture
def indexed(embedded):
    run_once(set_files(embedded, BEFORE))
    return embedded


@pytest.mark.parametrize(
    "point",
    [
        "after fetch",
        "after chunking",
        "after embedding",
        "half way through Chroma",
        "before publication",
        "before old chunks are removed",
    ],
)
def test_a_folder_that_changes_back_after_a_crash_gives_a_fresh_index(indexed, fresh, point):
    crash(set_files(indexed, DURING), point, "run", "--once")
    assert outcome(set_files(indexed, AFTER)) == fresh


def test_documents_that_are_sent_back_after_a_crash_give_a_fresh_index(embedded, fresh):
    run_once(send_changes(embedded, BEFORE))
    crash(send_changes(embedded, DURING), "half way through Chroma", "run", "--once")
    assert outcome(send_changes(embedded, AFTER, DURING)) == fresh


def test_a_mirror_whose_upload_crashed_still_restores_the_index(indexed, fresh):
    crash(set_files(indexed, DURING), "inside mirror upload", "run", "--once")
    assert outcome(set_files(indexed, AFTER)) == fresh
    lose_all_but_the_store(indexed)
    restoring.restore(indexed.configure(sources={"docs": None}).settings)
    assert outcome(indexed) == fresh


@pytest.mark.parametrize(
    ("point", "live"),
    [
        ("while the switch holds the builds", 1),
        ("before the switch commits", 1),
        ("after the switch commits", 2),
    ],
)
def test_a_crashed_switch_leaves_one_whole_generation_and_can_be_finished(indexed, fresh, point, live):
    run_once(set_files(indexed, DURING))
    crash(indexed, point, "rebuild")
    set_files(indexed, AFTER).sync()
    assert indexed.status().generation == live
    assert {each["entity_id"]: each["chunks"] for each in indexed.export()} == fresh[0]
    assert indexed.do("rebuild" if live == 1 else "generations rollback").generation.generation == 3 - live
    assert outcome(indexed) == fresh


@pytest.mark.parametrize(
    "point", ["after payloads are removed", "half way through Chroma", "before the old collection is dropped"]
)
def test_the_next_start_finishes_an_erase_that_crashed(indexed, fresh, point):
    def holders():
        files = (path for path in indexed.settings.data_dir.rglob("*") if path.is_file())
        return {
            path.relative_to(indexed.settings.data_dir).parts[0]
            for path in files
            if SECRET.encode() in path.read_bytes()
        }

    assert holders() >= {"catalog.db", "chroma", "store"}
    crash(indexed, point, "erase", "docs", "deleted.md", "--yes")
    assert outcome(set_files(indexed, AFTER)) == fresh
    assert not holders()


@pytest.mark.parametrize("point", ["after the new epoch is noted", "half way through Chroma"])
def test_a_restore_that_crashed_can_be_run_again(indexed, fresh, point):
    run_once(set_files(indexed, DURING))
    lose_all_but_the_store(indexed)
    crash(indexed, point, "restore")
    assert restoring.restore(set_files(indexed, AFTER).settings).epoch == 1
    assert outcome(indexed) == fresh
