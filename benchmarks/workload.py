"""Edit histories: JSON Lines of {step, time, path, text}. Step 0 is a whole folder, and a null text deletes.

The peers' environments import this module, so it needs only the standard library.
"""

import argparse
import json
import lzma
import os
import subprocess
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import TypedDict


class Change(TypedDict):
    step: int
    time: int | str
    path: str
    text: str | None


History = dict[int, list[Change]]


def stream_history(path: Path) -> Iterator[tuple[int, list[Change]]]:
    """One step at a time, so that the history does not count as the memory of what is measured."""
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as lines:
        changes = (_parse(line, f"{path}, line {n}") for n, line in enumerate(lines, 1) if line.strip())
        for step, group in groupby(changes, lambda change: change["step"]):
            yield step, list(group)


def read_history(path: Path | str, steps: int | None = None) -> History:
    """The changes by step, in order, up to step `steps`."""
    history: History = {}
    for step, changes in stream_history(Path(path)):
        if steps is None or step <= steps:
            history.setdefault(step, []).extend(changes)
    return dict(sorted(history.items()))


def write_history(history: History, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(change) + "\n" for changes in history.values() for change in changes)


def apply_step(folder: Path, changes: Iterable[Change], mtime: float | None = None) -> None:
    """Writes are atomic. A distinct `mtime` for each step makes commits look seconds apart."""
    folder.mkdir(parents=True, exist_ok=True)
    incoming = folder.with_name(f".{folder.name}.incoming")
    for change in sorted(changes, key=lambda change: change["text"] is not None):
        path = folder / change["path"]
        if change["text"] is None:
            path.unlink(missing_ok=True)
            while (path := path.parent) != folder and path.is_dir() and not any(path.iterdir()):
                path.rmdir()  # as git does, since a file may take the name
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        incoming.write_bytes(change["text"].encode())
        if mtime is not None:
            os.utime(incoming, (mtime, mtime))
        incoming.replace(path)


def history_from_git(repository: Path | str, glob: str, steps: int) -> History:
    """The last `steps` commits on the main line that touch `glob`, after the state before them."""

    def git(*arguments: str) -> bytes:
        done = subprocess.run(["git", "-C", str(repository), *arguments], capture_output=True)
        if done.returncode:
            raise ValueError(f"Cannot read {repository}: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    only = ("--", f":(top,glob){glob}")
    commits = git("rev-list", "--first-parent", "--timestamp", f"--max-count={steps + 1}", "HEAD", *only)
    history: History = {}
    before = git("hash-object", "-t", "tree", os.devnull).decode().strip()
    for step, line in enumerate(reversed(commits.decode().splitlines())):
        seconds, commit = line.split()
        fields = git("diff-tree", "-r", "-z", "--no-renames", before, commit, *only).split(b"\0")[:-1]
        history[step] = []
        for entry, name in zip(fields[::2], fields[1::2], strict=True):
            path = name.decode(errors="replace")
            if any(part.startswith(".") for part in PurePosixPath(path).parts):
                continue  # the indexers disagree about hidden files
            _, mode, _, blob, _ = entry.decode().split()
            is_file = mode.startswith("100")  # not deleted, a link or a submodule
            text = git("cat-file", "blob", blob).decode(errors="replace") if is_file else None
            history[step].append(Change(step=step, time=int(seconds), path=path, text=text))
        before = commit
    return history


def joined(history: History, count: int) -> History:
    """The same texts and edits, in a few large files."""
    files: dict[str, dict[str, str]] = defaultdict(dict)
    result: History = {}
    for step, changes in history.items():
        names = [f"part-{zlib.crc32(change['path'].encode()) % count}.md" for change in changes]
        for name, change in zip(names, changes, strict=True):
            files[name][change["path"]] = change["text"] or ""
        result[step] = [
            Change(step=step, time=0, path=name, text="\n\n".join(files[name].values()))
            for name in sorted(set(names))
        ]
    return result


def add_history_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "history", nargs="?", type=Path, help="JSON Lines of {step, time, path, text}, or .xz"
    )
    source.add_argument("--git", type=Path, metavar="REPO", help="make the history from a git repository")
    parser.add_argument("--glob", default="**/*.md", help="the text files of --git (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=300, help="commits to play (default: %(default)s)")
    parser.add_argument("--join", type=int, metavar="N", help="join the files into N large ones")


def chosen_history(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> History:
    try:
        if arguments.git:
            history = history_from_git(arguments.git, arguments.glob, arguments.steps)
        else:
            history = read_history(arguments.history, arguments.steps)
    except (OSError, ValueError, EOFError, lzma.LZMAError) as error:
        parser.error(str(error))
    if not history.get(0):
        parser.error("Step 0 of the history has no files. Check the file, or --glob and --steps.")
    return joined(history, arguments.join) if arguments.join else history


def _parse(line: bytes, place: str) -> Change:
    try:
        fields = json.loads(line)
        change = Change(
            step=fields["step"], time=fields.get("time", 0), path=fields["path"], text=fields["text"]
        )
        path = PurePosixPath(change["path"])
        if not (isinstance(change["step"], int) and isinstance(change["text"], str | None)):
            raise TypeError
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{place} is not a JSON object with step, path and text.") from None
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"{place}: the path does not lie inside the folder.")
    return change
