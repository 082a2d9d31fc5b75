"""A store in a folder: one file an object."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from kappadex.log.store import Listed
from kappadex.schema.errors import BadInput, Outage

_STAGING = ".staging"
_SYNC_THREADS = 16


class FolderStore:
    """A put writes its files in a folder of its own under .staging, then renames them into place."""

    def __init__(self, root: Path) -> None:
        self._root = str(root.absolute())
        self._staging = f"{self._root}/{_STAGING}"
        self._syncer = ThreadPoolExecutor(_SYNC_THREADS, "store-sync")
        with self._errors():
            make_private_folder(root)
            self._sweep()

    def put(self, objects: Mapping[str, bytes]) -> None:
        paths = [self._path(key) for key in objects]
        folders = {folder for key in objects for folder in _folders_above(key)}
        with self._errors(), self._stage() as stage:
            staged = [f"{stage}/{number}" for number in range(len(paths))]
            for path, content in zip(staged, objects.values(), strict=True):
                _write(path, content)
            self._sync(staged)
            for folder in sorted(folders):
                with suppress(FileExistsError):
                    os.mkdir(f"{self._root}/{folder}")
            for source, target in zip(staged, paths, strict=True):
                os.replace(source, target)
            # All the way up: whoever made a folder may not have synced it yet.
            self._sync([self._root, *(f"{self._root}/{folder}" for folder in folders)])

    def get(self, key: str) -> bytes | None:
        with self._errors():
            try:
                with open(self._path(key), "rb", buffering=0) as file:
                    return file.readall()
            except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
                os.stat(self._root)  # A store that is gone is an outage, not a missing object.
                return None

    def list(self, prefix: str, *, after: str = "") -> Iterator[Listed]:
        self._path(prefix + "x")
        with self._errors():
            os.stat(self._root)
            yield from self._walk(prefix[: prefix.rfind("/") + 1], prefix, after)

    def remove(self, keys: Iterable[str]) -> None:
        folders = set()
        with self._errors():
            self._sweep()
            for path in map(self._path, keys):
                with suppress(FileNotFoundError):
                    os.unlink(path)
                    folders.add(os.path.dirname(path))
            self._sync(folders)

    def _walk(self, folder: str, prefix: str, after: str) -> Iterator[Listed]:
        try:
            with os.scandir(f"{self._root}/{folder}") as entries:
                # With its slash, a folder sorts where its keys do.
                keys = sorted(
                    folder + entry.name + "/" * entry.is_dir()
                    for entry in entries
                    if (folder + entry.name).startswith(prefix) and not entry.name.startswith(".")
                )
        except (FileNotFoundError, NotADirectoryError):
            return
        for key in keys:
            if key.endswith("/"):
                if key > after or after.startswith(key):
                    yield from self._walk(key, prefix, after)
            elif key > after:
                with suppress(FileNotFoundError):
                    yield Listed(key, os.stat(f"{self._root}/{key}").st_mtime)

    def _path(self, key: str) -> str:
        if any(not part or part.startswith(".") for part in key.split("/")):
            raise BadInput(f"{key!r} is not a key of the store.")
        return f"{self._root}/{key}"

    def _sync(self, paths: Iterable[str]) -> None:
        """Syncs that wait together share one commit of the file system's journal."""
        waiting = [*paths]
        if len(waiting) <= 4:
            _sync_each(waiting)
        else:
            shares = [waiting[first::_SYNC_THREADS] for first in range(min(len(waiting), _SYNC_THREADS))]
            for _ in self._syncer.map(_sync_each, shares):
                pass

    @contextmanager
    def _stage(self) -> Iterator[str]:
        """The lock tells a running put from a crashed one."""
        with suppress(FileExistsError):
            os.mkdir(self._staging)
        stage = tempfile.mkdtemp(dir=self._staging)
        with _opened(stage) as descriptor:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield stage
            finally:
                shutil.rmtree(stage, ignore_errors=True)

    def _sweep(self) -> None:
        """Remove the text that crashed puts left. An empty stage may be about to be locked."""
        for stage in Path(self._staging).glob("*"):
            with suppress(FileNotFoundError, BlockingIOError), _opened(str(stage)) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.listdir(stage):
                    shutil.rmtree(stage)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Outage(
                f"Cannot use the store at {self._root}: {error.strerror}.",
                hint="Check that the folder is there, is writable and has free space.",
            ) from error


def make_private_folder(folder: Path) -> None:
    """Create it durably, for its owner only. One that exists is left as it is."""
    missing = [path for path in (folder, *folder.absolute().parents) if not path.is_dir()]
    if missing:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        _sync_each(str(path.parent) for path in missing)


def _folders_above(key: str) -> Iterator[str]:
    while key := key.rpartition("/")[0]:
        yield key


def _write(path: str, content: bytes) -> None:
    with _opened(path, os.O_WRONLY | os.O_CREAT) as descriptor:
        rest = memoryview(content)
        while rest:
            rest = rest[os.write(descriptor, rest) :]


def _sync_each(paths: Iterable[str]) -> None:
    for path in paths:
        with _opened(path) as descriptor:
            os.fsync(descriptor)


@contextmanager
def _opened(path: str, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
