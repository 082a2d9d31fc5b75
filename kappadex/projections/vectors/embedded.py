"""Embedded Chroma: a directory and a child process for each collection."""

import os
import shutil
import threading
from pathlib import Path

from kappadex.projections.vectors.child import lock
from kappadex.projections.vectors.chroma import ChromaCollection, checked_name, damaged, persist
from kappadex.projections.vectors.collection import Collection
from kappadex.projections.vectors.process import ChildLink, in_use, unwritable
from kappadex.schema.errors import Outage


class EmbeddedVectors:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self._lock = threading.Lock()
        self._open: dict[str, tuple[ChildLink, Collection]] = {}
        self._closed: Outage | None = None

    def create(self, name: str, labels: dict[str, str]) -> None:
        self.drop(name)
        try:
            (self._root / name).mkdir(mode=0o700, parents=True)
        except OSError as error:
            raise unwritable(self._root, error) from None
        persist(self._entry(name)[0], "create", labels=labels)

    def collection(self, name: str) -> Collection:
        link, collection = self._entry(name)
        link.start()
        return collection

    def labels(self, name: str) -> dict[str, str]:
        return dict(persist(self._entry(name)[0], "labels"))

    def names(self) -> list[str]:
        return sorted(path.name for path in self._root.glob("[A-Za-z0-9]*") if path.is_dir())

    def release(self, name: str) -> None:
        self._entry(name)[0].stop()

    def drop(self, name: str) -> None:
        directory = self._root / checked_name(name)
        link = self._entry(name)[0]
        link.stop(for_good=damaged(link.place, "it was dropped"))
        try:
            descriptor = lock(directory)
            try:
                shutil.rmtree(directory)
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            pass
        except BlockingIOError:
            raise in_use(directory) from None
        except OSError as error:
            raise unwritable(directory, error) from None
        finally:
            with self._lock:
                self._open.pop(name, None)

    def close(self) -> None:
        with self._lock:
            self._closed = Outage(f"The Chroma collections in {self._root} were closed.")
            links = [link for link, _ in self._open.values()]
        for link in links:
            link.stop(for_good=self._closed)

    def _entry(self, name: str) -> tuple[ChildLink, Collection]:
        with self._lock:
            if self._closed:
                raise Outage(self._closed.message)
            if name not in self._open:
                link = ChildLink(self._root / checked_name(name))
                self._open[name] = link, ChromaCollection(link)
            return self._open[name]
