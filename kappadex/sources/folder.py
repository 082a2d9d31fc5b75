"""The folder source: a watcher for speed, and scans for whatever it misses."""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from threading import Event

from kappadex.schema.errors import NotFound
from kappadex.schema.settings.sources import FolderSettings
from kappadex.sources.folder_tree import Tree
from kappadex.sources.listing import Content, Item, Listing, Selection
from kappadex.sources.listing_reconciler import Reconciler
from kappadex.sources.source import Capture

SETTLE_SECONDS = 0.3
"""Deletes wait for this much quiet: an editor may put the file back, and `rm -r` may not be done."""
LONGEST_WAIT_SECONDS = 5.0
RUN_SECONDS = 10.0
"""Deletes that follow each other this closely are judged together."""
IMPORT_SECONDS = 0.25
"""How long an import goes on between looks at the watcher."""


class FolderSource:
    def __init__(self, settings: FolderSettings, ignore: Sequence[Path] = ()) -> None:
        self._settings = settings
        self._path = os.path.abspath(settings.path)
        self._ignore = ignore
        self._selection = Selection(settings)
        self._tree = Tree(settings.path, self._selection, ignore)

    def sync(self, capture: Capture, stop: Event) -> None:
        reconciler = Reconciler(capture, self._settings, self._path, self._read, stop)
        self._tree = Tree(self._settings.path, self._selection, self._ignore)
        if listing := self._scan(reconciler, stop):
            reconciler.catch_up(listing)

    def follow(self, capture: Capture, stop: Event) -> None:
        from kappadex.sources.folder_watch import watch_tree

        reconciler = Reconciler(capture, self._settings, self._path, self._read, stop)
        deletes = _Deletes(reconciler)
        while not stop.is_set():
            # The path may be a link that now leads to another folder.
            self._tree = Tree(self._settings.path, self._selection, self._ignore)
            next_scan = 0.0
            again: set[str] = set()
            with closing(watch_tree(self._tree, self._path, stop)) as watcher:
                for touched in watcher:
                    listing = None
                    if time.monotonic() >= next_scan:
                        listing = self._scan(reconciler, stop)
                        next_scan = time.monotonic() + self._settings.scan_seconds
                    elif touched or again:
                        listing = self._tree.look(touched | again, stop)
                        # A new folder is watched a moment late, and files may come in between.
                        again = touched & self._tree.folders
                    if listing:
                        reconciler.note(listing)
                    deletes.tick()
                    deadline = time.monotonic() + IMPORT_SECONDS
                    while reconciler.unread and time.monotonic() < deadline and not stop.is_set():
                        reconciler.upsert_batch()

    def _read(self, items: Sequence[Item]) -> list[Content | str | None]:
        return [self._tree.read(item) for item in items]

    def _scan(self, reconciler: Reconciler, stop: Event) -> Listing | None:
        try:
            return self._tree.scan(stop)
        except NotFound:
            reconciler.note(Listing(folders={""}))
            reconciler.delete_gone(cause=f"the folder {self._path} does not exist")
            raise


class _Deletes:
    """Decides when the files that have gone are deleted."""

    def __init__(self, reconciler: Reconciler) -> None:
        self._reconciler = reconciler
        self._first_missed: dict[str, float] = {}
        self._recent: list[tuple[float, int]] = []

    def tick(self) -> None:
        now = time.monotonic()
        self._first_missed = {path: self._first_missed.get(path, now) for path in self._reconciler.gone}
        if not self._first_missed:
            return
        times = self._first_missed.values()
        if now - max(times) < SETTLE_SECONDS and now - min(times) < LONGEST_WAIT_SECONDS:
            return
        self._recent = [(at, count) for at, count in self._recent if now - at < RUN_SECONDS]
        just_deleted = sum(count for _, count in self._recent)
        self._recent.append((now, self._reconciler.delete_gone(just_deleted=just_deleted)))
        self._first_missed.clear()
