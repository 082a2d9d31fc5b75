"""Tells which paths of a folder were touched, a few times a second."""

import logging
import os
import time
from collections.abc import Generator
from contextlib import closing, suppress
from functools import cache
from threading import Event

import watchfiles
from watchfiles._rust_notify import WatchfilesRustInternalError

from kappadex.schema.errors import KappadexError
from kappadex.sources.folder_tree import Tree

logger = logging.getLogger(__name__)
logging.getLogger("watchfiles").setLevel(logging.WARNING)  # it announces every burst

STEP_MS = 20
TICK_MS = 60
BUSY_SECONDS = 1.0
"""A file that is written without pause is read this often."""
UNWATCHED_SECONDS = 5.0


Ticks = Generator[set[str], None, None]


def watch_tree(tree: Tree, path: str, stop: Event) -> Ticks:
    """Yield touched paths, often none. Watching has begun by the first yield.

    Ends when events may have been lost. The caller then starts again, with a scan.
    """
    identity = _identity(tree.root)
    last: set[str] = set()
    busy: dict[str, float] = {}
    with closing(_watch(tree, stop)) as ticks:
        for touched in ticks:
            if _identity(path) != identity:
                return
            now = time.monotonic()
            waiting = {file: busy.get(file, now) for file in touched & last}
            waiting = {file: since for file, since in waiting.items() if now - since < BUSY_SECONDS}
            yield (touched | busy.keys()) - waiting.keys()
            last, busy = touched, waiting


def _watch(tree: Tree, stop: Event) -> Ticks:
    for method in (_watch_whole, _watch_each_folder):
        try:
            yield from method(tree, stop)
            return
        except (OSError, UnicodeError) as error:
            failure = error
    if not isinstance(failure, FileNotFoundError):
        _warn(f"Cannot watch {tree.root} ({failure}), so it is scanned every few seconds.")
    deadline = time.monotonic() + UNWATCHED_SECONDS
    while time.monotonic() < deadline and not stop.wait(TICK_MS / 1000):
        yield set()


def _watch_whole(tree: Tree, stop: Event) -> Ticks:
    # Told to ignore an unreadable folder, watchfiles silently leaves out all the folders after it.
    return _events(tree, [tree.root], stop, recursive=True, ignore_permission_denied=False)


def _watch_each_folder(tree: Tree, stop: Event) -> Ticks:
    """For a tree with an unreadable folder, or with too many that the source leaves out."""
    with suppress(KappadexError):  # the caller's scan meets it too
        tree.scan(stop)
    count = len(tree.folders)
    paths = [os.path.join(tree.root, folder) for folder in tree.folders if folder.isprintable()]
    with closing(
        _events(tree, [tree.root, *paths], stop, recursive=False, ignore_permission_denied=True)
    ) as ticks:
        for touched in ticks:
            yield touched
            if len(tree.folders) != count or not touched.isdisjoint(tree.folders):
                return


def _events(
    tree: Tree, paths: list[str], stop: Event, *, recursive: bool, ignore_permission_denied: bool
) -> Ticks:
    try:
        for events in watchfiles.watch(
            *paths,
            watch_filter=None,
            debounce=STEP_MS,
            step=STEP_MS,
            rust_timeout=TICK_MS,
            yield_on_timeout=True,
            stop_event=stop,
            recursive=recursive,
            ignore_permission_denied=ignore_permission_denied,
        ):
            if (watchfiles.Change.deleted, tree.root) in events:
                return
            yield tree.touched(event for _, event in events)
    except WatchfilesRustInternalError as error:  # such as an event for a name that is not Unicode
        logger.debug("Watching %s starts again: %s", tree.root, error)
        yield set()


@cache
def _warn(message: str) -> None:
    """Once, not at every new attempt."""
    logger.warning(message)


def _identity(path: str) -> tuple[int, int] | None:
    """Changes when the folder is replaced, or something is mounted on it."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
