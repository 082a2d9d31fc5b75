"""A folder, its source and its capture, for tests."""

import os
import platform  # noqa: F401  watchfiles imports it late, when an unprivileged user may be unable to
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.sources.listed import configure, sync, write
from tests.sources.memory_capture import MemoryCapture

NOBODY = 65534


class Docs:
    def __init__(self, base, files=None):
        """With `files`, they are captured already."""
        self.path = base / "docs"
        self.path.mkdir()
        self.capture = MemoryCapture(base / "data")
        if files is not None:
            self.write(files)
            self.sync()

    def write(self, files):
        return write(self.path, files)

    def remove(self, names):
        for name in names:
            (self.path / name).unlink()

    def source(self, **keys):
        return configure(self.capture, **{"type": "folder", "path": self.path} | keys)

    def sync(self, **keys):
        time.sleep(0.021)  # a file that was changed within the clock's tick is read again by the next scan
        return sync(self.capture, self.source(**keys))

    def texts(self):
        return self.capture.texts()


@contextmanager
def unprivileged():
    """A temporary folder, used as a user whom permissions bind, which root is not."""
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as name:
        base = Path(name)
        (base / "warm").mkdir()
        Docs(base / "warm", {"a.md": "Imports all that a source needs."})
        import kappadex.sources.folder_watch  # noqa: F401

        if user == 0:
            os.chown(base, NOBODY, NOBODY)
            os.seteuid(NOBODY)
        try:
            yield base
        finally:
            os.seteuid(user)
