"""A lock among the processes of one host, which ends with its process, however that ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def try_file_lock(path: Path, wait_seconds: float = 0) -> Iterator[bool]:
    from filelock import FileLock, Timeout

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=wait_seconds)
    except Timeout:
        taken = False
    else:
        taken = True
    try:
        yield taken
    finally:
        lock.release()
