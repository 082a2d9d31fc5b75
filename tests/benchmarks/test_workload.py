"""Histories from git, and the check that plays one through kappadex."""

import subprocess

import pytest

from benchmarks.compare import configuration
from benchmarks.histories import played_and_fresh
from benchmarks.workload import apply_step, history_from_git, read_history, write_history

COMMITS = [
    {"src/a.md": "One.", "src/目录/b c.md": "二。", "src/kept.md": "Kept.", "notes.txt": "Elsewhere."},
    {"src/a.md": "One, again."},
    {"notes.txt": "Still elsewhere."},
    {"src/目录/b c.md": None, "src/b.md": "二。"},
    {"src/a.md": "One, at last."},
]


@pytest.fixture
def history(tmp_path):
    repository = tmp_path / "repository"
    git = ["git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for files in COMMITS:
        apply_step(repository, [{"path": path, "text": text} for path, text in files.items()])
        for command in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Change"]:
            subprocess.run(git + command, check=True, capture_output=True)
    return history_from_git(repository, "src/**/*.md", 2)


def test_a_history_holds_the_last_commits_that_touch_the_glob(history, tmp_path):
    assert [{change["path"]: change["text"] for change in step} for step in history.values()] == [
        {"src/a.md": "One, again.", "src/目录/b c.md": "二。", "src/kept.md": "Kept."},
        *COMMITS[3:],
    ]
    write_history(history, tmp_path / "history.jsonl")
    assert read_history(tmp_path / "history.jsonl") == history


@pytest.mark.parametrize("line", ["[]", '{"step": 0}', '{"step": 0, "path": "../a.md", "text": null}'])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "history.jsonl").write_text(f"\n{line}\n")
    with pytest.raises(ValueError, match="line 2"):
        read_history(tmp_path / "history.jsonl")


def test_a_played_history_ends_like_a_fresh_index(history):
    played, fresh = played_and_fresh(history, configuration("null", None))
    assert played == fresh
    assert played.keys() == {"src/a.md", "src/b.md", "src/kept.md"}
    assert played["src/a.md"]["chunks"] == ["One, at last."]
