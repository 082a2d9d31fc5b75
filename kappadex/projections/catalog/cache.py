"""The embedding cache, shared by all generations. It holds the vector of every chunk that any of them has."""

import hashlib
import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.database import Database
from kappadex.projections.catalog.generations import list_generations
from kappadex.projections.catalog.statements import find, put
from kappadex.projections.catalog.tables import cache, erasures
from kappadex.projections.embed.embedder import Vector

_PAGE = 2000


class Entry(NamedTuple):
    key: str
    """The entity that needed it first, so that erasing that entity finds it."""
    tokens: int
    vector: Vector


def digest_of(fingerprint: str, text: bytes) -> bytes:
    return hashlib.sha256(fingerprint.encode() + text).digest()[:20]


def load_vector(encoded: bytes) -> Vector:
    return np.frombuffer(encoded, dtype="<f4")


def load_entries(connection: Connection, digests: Iterable[bytes]) -> dict[bytes, Entry]:
    rows = find(connection, cache.c.digest, digests, "digest", "key", "tokens", "vector")
    return {digest: Entry(key, tokens, load_vector(vector)) for digest, key, tokens, vector in rows}


def save_entries(connection: Connection, entries: dict[bytes, Entry]) -> None:
    rows = [
        (digest, key, tokens, None, vector.astype("<f4", copy=False).tobytes())
        for digest, (key, tokens, vector) in entries.items()
    ]
    put(connection, cache, rows, replace=False)


def prune_cache(catalog: Database, keep_seconds: float) -> int:
    """Remove the entries that every pass has found unused for that long. Returns how many."""
    removed, after, now = 0, b"", time.time()
    while True:
        with catalog.write() as connection:
            digests = sa.select(cache.c.digest).where(cache.c.digest > after).order_by(cache.c.digest)
            page = connection.scalars(digests.limit(_PAGE)).all()
            if not page:
                return removed
            within, used, since = (
                cache.c.digest.between(page[0], page[-1]),
                _used(connection),
                cache.c.unused_since,
            )
            connection.execute(
                cache.update().where(within, since.is_not(None), used).values(unused_since=None)
            )
            connection.execute(cache.update().where(within, since.is_(None), ~used).values(unused_since=now))
            removed += connection.execute(cache.delete().where(within, since <= now - keep_seconds)).rowcount
        after = page[-1]


def remove_erased_entries(connection: Connection) -> None:
    """An entry stays while another document has the very same chunk."""
    connection.execute(cache.delete().where(cache.c.key.in_(sa.select(erasures.c.key)), ~_used(connection)))


def _used(connection: Connection) -> sa.ColumnElement[bool]:
    tables = (generation.tables.chunks for generation in list_generations(connection).values())
    return sa.or_(*(sa.exists().where(chunks.c.digest == cache.c.digest) for chunks in tables))
