"""The link to an embedded collection: starts its child process, talks to it and ends it."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from kappadex.projections.vectors import child
from kappadex.projections.vectors.chroma import CONFIGURATION, Fault, damaged, probe
from kappadex.schema.errors import KappadexError, Outage
from kappadex.schema.limits import MIB

ROOM_BYTES = 32 * MIB  # more than any one slice needs
CRASHES = (-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT)


def in_use(directory: Path) -> Outage:
    return Outage(f"Another process has {directory} open.", hint="Stop it, or wait until it ends.")


def unwritable(directory: Path, error: OSError) -> Outage:
    return Outage(
        f"Cannot write to {directory}: {error.strerror}.", hint="Check its disk's space and its permissions."
    )


class ChildLink:
    slice_seconds = 0.4, 2.0

    def __init__(self, directory: Path) -> None:
        self.place = str(directory)
        self._directory = directory
        self._lock = threading.Lock()
        self._listing_lock = threading.Lock()  # taken before the other
        self._process: subprocess.Popen[bytes] | None = None
        self._calls: Connection
        self._listings: Connection
        self._opened: os.stat_result | None = None
        self._ended: KappadexError | None = None

    def start(self) -> None:
        """Let the child load its libraries meanwhile. Never waits."""
        if self._process is None and self._lock.acquire(blocking=False):
            try:
                if self._process is None and not self._ended and self._directory.is_dir():
                    self._spawn()
            finally:
                self._lock.release()

    def call(self, operation: str, arguments: dict[str, Any]) -> Any:
        if "offset" in arguments:
            # A page of a million ids takes seconds, so it has its own pipe and holds up no search.
            with self._listing_lock:
                self.call("labels", {})  # finds the child alive, or replaces it
                return _exchange(self._listings, operation, arguments)
        with self._lock:
            if self._ended:
                raise type(self._ended)(self._ended.message, hint=self._ended.hint)
            try:
                if operation == "create":
                    return self._open(operation, arguments | {"configuration": CONFIGURATION})
                self._check_files()
                if self._opened is None:
                    self._open("open", {})
                return _exchange(self._calls, operation, arguments)
            except BaseException as error:
                # After a failure Chroma's memory may be ahead of its files, and after an interruption the
                # pipe holds an answer that nobody reads.
                refused = isinstance(error, Fault) and error.kind == "InvalidArgumentError"
                if not refused and self._stop() in CRASHES:
                    raise Fault("Chroma crashes on it", kind="Unreadable") from None
                raise

    def obstacle(self) -> Outage | None:
        """Chroma words a full disk like a broken index, so try the disk."""
        try:
            with tempfile.TemporaryFile(dir=self._directory) as file:
                file.write(os.urandom(ROOM_BYTES))
        except FileNotFoundError:
            return None
        except OSError as error:
            return unwritable(self._directory, error)
        return None

    def stop(self, for_good: KappadexError | None = None) -> None:
        """End the child after its current call. Later calls start another, or raise `for_good`."""
        with self._listing_lock, self._lock:
            self._ended = self._ended or for_good
            self._stop()

    def _check_files(self) -> None:
        """A child would go on writing to files that were removed under it."""
        try:
            found = (self._directory / child.DATABASE).stat()
        except (FileNotFoundError, NotADirectoryError):
            raise damaged(self.place, "its files are missing") from None
        except OSError as error:
            raise unwritable(self._directory, error) from None
        if self._opened and not os.path.samestat(found, self._opened):
            self._stop()

    def _open(self, operation: str, arguments: dict[str, Any]) -> None:
        if self._process is None:
            self._spawn()
        try:
            _exchange(self._calls, operation, arguments)
            probe(lambda *request: _exchange(self._calls, *request))
        except Fault as fault:
            if fault.kind == "BlockingIOError":
                raise in_use(self._directory) from None
            if self._stop() in (1, -signal.SIGKILL):  # Python failed to start, or memory ran out
                raise Fault(f"{fault} before it had opened the files") from None
            raise Fault(str(fault), kind="Unreadable") from None
        self._opened = (self._directory / child.DATABASE).stat()

    def _spawn(self) -> None:
        (self._calls, calls), (self._listings, listings) = Pipe(), Pipe()
        descriptors = calls.fileno(), listings.fileno()
        environment = {key: value for key, value in os.environ.items() if not key.startswith("CHROMA_")}
        with calls, listings:
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", child.__file__, self.place, *map(str, descriptors)],
                    pass_fds=descriptors,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",  # an empty entry in PYTHONPATH means the working folder
                    env=environment | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy's idle threads spin at first
                    start_new_session=True,
                )
            except OSError as error:
                raise Outage(f"Cannot start Chroma's process for {self.place}: {error.strerror}.") from None

    def _stop(self) -> int | None:
        process, self._process, self._opened = self._process, None, None
        if process is None:
            return None
        self._calls.close()
        return process.wait()


def _exchange(pipe: Connection, operation: str, arguments: dict[str, Any]) -> Any:
    try:
        pipe.send((operation, arguments))
        kind, answer = pipe.recv()
    except (EOFError, OSError):
        raise Fault("Chroma's process ended") from None
    if kind:
        raise Fault(answer, kind=kind)
    return answer
