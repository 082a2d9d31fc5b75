"""One process owns a data folder's embedded Chroma. Others reach it through the API that it announces."""

import hashlib
import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from kappadex.projections.file_lock import try_file_lock
from kappadex.schema.errors import Refused
from kappadex.schema.settings import Settings


class Owned(Refused):
    """Another process owns the data folder."""


class Owner(NamedTuple):
    host: str
    port: int
    key: str
    """An admin key that lasts as long as the process."""
    pid: int
    settings: str | None = None
    """The digest of a standing process's settings. Its `status` is that of a command with the same."""


def digest_settings(settings: Settings) -> str:
    return hashlib.sha256(repr(settings).encode(errors="backslashreplace")).hexdigest()


@contextmanager
def own(settings: Settings, wait_seconds: float) -> Iterator[None]:
    """The lock ends with the process, however that ends. A Chroma server needs no owner."""
    if settings.vectors.url:
        yield
        return
    with try_file_lock(settings.data_dir / "owner.lock", wait_seconds) as taken:
        if not taken:
            owner = find_owner(settings)
            process = f"Process {owner.pid}" if owner else "Another kappadex process"
            raise Owned(f"{process} is using {settings.data_dir}.", hint="Stop it, or wait for it.")
        _file(settings).unlink(missing_ok=True)
        yield


@contextmanager
def claim_place(settings: Settings, slot: int) -> Iterator[str | None]:
    """A name that no other living process has, and that this one's restart gets. None if it is taken."""
    path = settings.data_dir.absolute() / f"process-{slot}.lock"
    with try_file_lock(path) as taken:
        yield (
            hashlib.sha256(os.fsencode(f"{socket.gethostname()}:{path}")).hexdigest()[:16] if taken else None
        )


@contextmanager
def announce(settings: Settings, owner: Owner) -> Iterator[None]:
    write_secret(_file(settings), json.dumps(owner._asdict()))
    try:
        yield
    finally:
        if find_owner(settings) == owner:
            _file(settings).unlink()


def find_owner(settings: Settings) -> Owner | None:
    """It may have been killed since."""
    try:
        return Owner(**json.loads(_file(settings).read_text()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return None


def write_secret(path: Path, text: str) -> None:
    """Whole or not at all, and for its owner's eyes only."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _file(settings: Settings) -> Path:
    return settings.data_dir / "owner.json"
