"""Tells which paths of a folder were touched, a few times a second."""

import logging
import os
import time
from collections.abc import Generator
from threading import Event

import watchfiles
from watchfiles._rust_notify import WatchfilesRustInternalError

from kappadex.sources.folder_tree import Tree

logger = logging.getLogger(__name__)
logging.getLogger("watchfiles").setLevel(logging.WARNING)  # it announces every burst

STEP_MS = 20
TICK_MS = 60
BUSY_SECONDS = 1.0
"""A file that is written without pause is read this often."""
UNWATCHED_SECONDS = 5.0


def watch_tree(tree: Tree, path: str, stop: Event) -> Generator[set[str], None, None]:
    """Yield touched paths, often none. Watching has begun by the first yield.

    Ends when events may have been lost. The caller then starts again, with a scan.
    """
    identity = _identity(path)
    last: set[str] = set()
    busy: dict[str, float] = {}
    started = False
    try:
        for events in watchfiles.watch(
            tree.root,
            watch_filter=None,
            debounce=STEP_MS,
            step=STEP_MS,
            rust_timeout=TICK_MS,
            yield_on_timeout=True,
            stop_event=stop,
            ignore_permission_denied=True,
        ):
            if _identity(path) != identity or (watchfiles.Change.deleted, tree.root) in events:
                return
            started = True
            now = time.monotonic()
            touched = tree.touched(event for _, event in events)
            waiting = {path: busy.get(path, now) for path in touched & last}
            waiting = {path: since for path, since in waiting.items() if now - since < BUSY_SECONDS}
            yield (touched | busy.keys()) - waiting.keys()
            last, busy = touched, waiting
    except (OSError, WatchfilesRustInternalError) as error:
        if started:  # such as a name that is not Unicode
            return
        if not isinstance(error, FileNotFoundError):
            logger.warning("Cannot watch %s (%s), so it is scanned every few seconds.", path, error)
        deadline = time.monotonic() + UNWATCHED_SECONDS
        while time.monotonic() < deadline and not stop.wait(TICK_MS / 1000):
            yield set()


def _identity(path: str) -> tuple[int, int] | None:
    """Changes when the folder is replaced, or something is mounted on it."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino
