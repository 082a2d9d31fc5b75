"""Locks among all the processes of one catalog. A lock ends with its process, however that ends."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kappadex.projections.catalog.database import LIMIT_PAUSE, Database
from kappadex.projections.catalog.leases import Fenced
from kappadex.projections.file_lock import try_file_lock
from kappadex.schema.errors import Outage, Stopped

_BEAT_SECONDS = 2.0

Check = Callable[[], None]
"""Raises Fenced once the lock is lost."""


@contextmanager
def try_lock(catalog: Database, name: str) -> Iterator[Check | None]:
    """None if it is held elsewhere."""
    digest = hashlib.sha256(name.encode()).digest()[:8]
    with _file_lock(catalog, digest) if catalog.embedded else _advisory_lock(catalog, digest) as check:
        yield check


class SharedLock:
    """Used like a threading.RLock. Waiting for another process raises Stopped once `stop` is set."""

    def __init__(self, catalog: Database, name: str, stop: threading.Event) -> None:
        self._catalog = catalog
        self._name = name
        self._stop = stop
        self._threads = threading.RLock()
        self._held: list[ExitStack] = []

    def __enter__(self) -> None:
        with ExitStack() as stack:
            stack.enter_context(self._threads)
            while not self._held:
                with ExitStack() as attempt:
                    if attempt.enter_context(try_lock(self._catalog, self._name)):
                        stack.push(attempt.pop_all())
                        break
                if self._stop.wait(0.1):
                    raise Stopped
            self._held.append(stack.pop_all())

    def __exit__(self, *_: object) -> None:
        self._held.pop().close()


@contextmanager
def _file_lock(catalog: Database, digest: bytes) -> Iterator[Check | None]:
    with try_file_lock(Path(f"{catalog.name}.{digest.hex()}.lock")) as taken:
        yield (lambda: None) if taken else None


@contextmanager
def _advisory_lock(catalog: Database, digest: bytes) -> Iterator[Check | None]:
    """It lasts as long as a transaction, which the server ends if this process falls silent."""
    turn, ended = threading.Lock(), threading.Event()
    stack, heard_at = ExitStack(), time.monotonic()

    def check(fresh_seconds: float = _BEAT_SECONDS) -> None:
        nonlocal heard_at
        with turn:
            if not ended.is_set() and (now := time.monotonic()) - heard_at >= fresh_seconds:
                try:
                    connection.exec_driver_sql("SELECT 1")
                    heard_at = now
                except Exception:
                    ended.set()
        if ended.is_set():
            raise Fenced("This process lost its lock in the catalog, and asks for it again.")

    def beat() -> None:
        with suppress(Fenced):
            while not ended.wait(_BEAT_SECONDS):
                check(0)

    with stack:
        connection = stack.enter_context(catalog.held())
        taking = f"SELECT pg_try_advisory_xact_lock({int.from_bytes(digest, signed=True)}), {LIMIT_PAUSE}"
        taken = connection.exec_driver_sql(taking).scalar()
        held = stack.pop_all()
    try:
        if taken:
            threading.Thread(target=beat, name="lock", daemon=True).start()
        yield check if taken else None
    finally:
        ended.set()
        with turn, suppress(Outage):
            held.close()
