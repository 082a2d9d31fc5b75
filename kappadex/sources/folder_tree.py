"""Lists and reads the files of a folder."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from threading import Event

from kappadex.schema.errors import BadInput, NotFound, Outage
from kappadex.sources.listing import Content, Item, Listing, Selection, entity_id_of, too_large, within

_VANISHED = (FileNotFoundError, NotADirectoryError)
_SECOND = 10**9
_FINE_TICK = _SECOND // 50
_COARSE_TICK = 2 * _SECOND


class Tree:
    """A path here is relative to the root, as the file system spells it.

    Links to folders are never entered: they lead out, or to files that are listed under their real paths.
    """

    def __init__(self, path: Path, selection: Selection, ignore: Sequence[Path]) -> None:
        self.root = os.path.realpath(path)
        self._prefix = os.path.join(self.root, "")
        self._shown = path
        self._selection = selection
        self._ignored = {inside for folder in ignore if (inside := self._inside(folder)) is not None}
        if "" in self._ignored:
            raise BadInput(
                f"{path} is both a source and kappadex's own data or store folder.",
                hint="Give `data_dir` and the store folders of their own.",
            )
        self.folders: set[str] = set()
        """Those entered since the last scan began."""
        self._links: dict[str, str] = {}
        self._spellings: defaultdict[str, set[str]] = defaultdict(set)

    def _inside(self, path: Path | str) -> str | None:
        """Where an absolute path really leads, unless that is outside the root."""
        real = os.path.realpath(path)
        return real[len(self._prefix) :] if (real + "/").startswith(self._prefix) else None

    def _reaches(self, folder: str) -> bool:
        return not within(folder, self._ignored) and self._selection.reaches(entity_id_of(folder))

    def scan(self, stop: Event) -> Listing | None:
        """List everything. None if stopped first."""
        self.folders.clear()
        self._links.clear()
        self._spellings.clear()
        listing = Listing(folders={""})
        try:
            self._walk("", listing, stop)
        except _VANISHED as error:
            raise NotFound(
                f"The folder {self._shown} does not exist.", hint="Mount or create it, or correct `path`."
            ) from error
        except OSError as error:
            raise Outage(f"Cannot read the folder {self._shown}: {error.strerror}.") from error
        return None if stop.is_set() else listing

    def touched(self, events: Iterable[str]) -> set[str]:
        """The paths to look at again, given the absolute ones that a watcher named."""
        names = defaultdict(list)
        for event in events:
            folder, _, name = event.rpartition("/")
            if not name.startswith("."):
                names[folder].append(name)
        paths: set[str] = set()
        for folder, inside in names.items():
            # A watcher follows links, and may name a folder by any of them.
            real = self._inside(folder or "/")
            if real is not None and self._reaches(real):
                paths.update(f"{real}/{name}" if real else name for name in inside)
        return paths

    def look(self, paths: set[str], stop: Event) -> Listing | None:
        """List only these paths and what is below them. None if stopped first."""
        paths = paths | {link for link, target in self._links.items() if within(target, paths)}
        for entity_id in set(map(entity_id_of, paths)):
            paths |= {entity_id, *self._spellings.get(entity_id, ())}
        listing = Listing(paths=set(map(entity_id_of, paths)))
        for path in sorted(paths):
            parent, _, name = path.rpartition("/")
            if not within(parent, paths) and self._inside(self._prefix + parent) == parent:
                self._links.pop(path, None)
                if self._visit(path, name, listing):
                    self._walk(path, listing, stop)
        listing.folders = set(map(entity_id_of, paths & self.folders))
        return None if stop.is_set() else listing

    def _walk(self, top: str, listing: Listing, stop: Event) -> None:
        folders = [top]
        while folders and not stop.is_set():
            folder = folders.pop()
            try:
                names = sorted(os.listdir(self._prefix + folder))
            except OSError as error:
                if not folder:
                    raise
                if not isinstance(error, _VANISHED):
                    listing.problems[entity_id_of(folder)] = f"Cannot read this folder: {error.strerror}."
                continue
            start = f"{folder}/" if folder else ""
            folders += [start + name for name in names if self._visit(start + name, name, listing)]

    def _visit(self, path: str, name: str, listing: Listing) -> bool:
        """List a file. True for a folder to enter."""
        if name.startswith("."):
            return False
        entity_id = entity_id_of(path)
        if entity_id != path:
            self._spellings[entity_id].add(path)
        try:
            status = os.lstat(self._prefix + path)
            if stat.S_ISDIR(status.st_mode):
                if path in self._ignored or not self._selection.takes_folder(entity_id, name):
                    return False
                self.folders.add(path)
                return True
            if not self._selection.takes_file(entity_id, name):
                return False
            if stat.S_ISLNK(status.st_mode) and (target := self._target(path)) is not None:
                self._links[path] = target
                status = os.lstat(self._prefix + target)
        except _VANISHED:
            return False
        except OSError as error:
            listing.problems[entity_id] = _unreadable(error)
            return False
        if stat.S_ISREG(status.st_mode):
            listing.add(entity_id, Item(path, _stamp(status), status.st_size))
        else:
            listing.skipped[entity_id] = (
                "link" if path in self._links or stat.S_ISLNK(status.st_mode) else "special"
            )
        return False

    def _target(self, path: str) -> str | None:
        """Where a path leads, if the source may read there: a link must not reveal what is left out."""
        target = self._inside(self._prefix + path)
        if not target or target == path:
            return target or None
        folder, _, name = target.rpartition("/")
        return (
            target
            if self._reaches(folder) and self._selection.takes_file(entity_id_of(target), name)
            else None
        )

    def read(self, item: Item) -> Content | str | None:
        target = self._target(item.locator)
        if target is None:
            return None
        try:
            # The file may have become a link or a FIFO since it was listed.
            flags = os.O_NOFOLLOW | os.O_NONBLOCK
            with open(
                self._prefix + target, "rb", opener=lambda path, mode: os.open(path, mode | flags)
            ) as file:
                status = os.fstat(file.fileno())
                if not stat.S_ISREG(status.st_mode):
                    return None
                if cause := too_large(status.st_size):
                    return cause
                settled = _is_settled(status)
                data = file.read(status.st_size)
                settled &= _stamp(os.fstat(file.fileno())) == _stamp(status)
        except _VANISHED:
            return None
        except OSError as error:
            return _unreadable(error)
        return Content(data, _stamp(status) if settled else "", status.st_ctime_ns / 1e9)


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _is_settled(status: os.stat_result) -> bool:
    """Whether any further write will change the stamp, which one in the same clock tick does not.

    If not, the next scan reads the file again.
    """
    tick = _COARSE_TICK if status.st_ctime_ns % _SECOND == 0 else _FINE_TICK
    return abs(time.time_ns() - status.st_ctime_ns) > tick


def _unreadable(error: OSError) -> str:
    return f"Cannot read it: {error.strerror}."
