"""Keeps a source's state true to the log across a lost catalog, a restore or a move.

A source that reads a stream needs its cursor back, and one no later than the mirror. So its state is copied to the
store: taken before a flush of the mirror, and written after it. Other sources only need to be told to reconcile.
"""

import gzip
import io
import time
import zlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import orjson
import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.facts import get_fact, get_facts, set_fact
from kappadex.projections.catalog.statements import put
from kappadex.projections.catalog.tables import source_state
from kappadex.projections.index import Index
from kappadex.schema.errors import Damaged
from kappadex.schema.formats import FORMAT, check_format

_STATE = "state/"
"""By source: the `log` epoch that its state belongs to, its `epoch` as a Capture, and a count of `commits`."""
_SNAPSHOT = "snapshot/"
_NO_CURSOR = ("api", "folder", "bucket", "table", "outbox")
_LEAST_SECONDS = 10
_PAUSE_FACTOR = 50
"""So snapshots take a fiftieth of the time at most, however large the state."""


def adopt_state(index: Index, name: str) -> int:
    """Returns the source's epoch, which changes whenever its state may disagree with the log."""
    log_epoch = index.log.epoch
    with index.catalog.read() as connection:
        known = get_fact(connection, _STATE + name)
    if known and known["log"] == log_epoch:
        return int(known["epoch"])
    streams = index.settings.sources[name].type not in _NO_CURSOR
    snapshot = index.store.get(_key(name)) if streams else None
    with index.catalog.write() as connection:
        known = get_fact(connection, _STATE + name)
        if not known or known["log"] != log_epoch:
            if streams:
                connection.execute(source_state.delete().where(source_state.c.source == name))
            if snapshot is not None:
                put(connection, source_state, _decode(name, snapshot))
            known = {"log": log_epoch, "epoch": time.time_ns() // 1000, "commits": 0}
            set_fact(connection, _STATE + name, known)
            set_fact(connection, _SNAPSHOT + name, None)
    return int(known["epoch"])


def count_commit(connection: Connection, name: str) -> None:
    if known := get_fact(connection, _STATE + name):
        set_fact(connection, _STATE + name, known | {"commits": known["commits"] + 1})


def flush_mirror(index: Index, *, last: bool = False) -> None:
    """Flush the mirror, with the state of the sources that are due. `last` is for a process that ends."""
    names = [name for name, source in index.settings.sources.items() if source.type not in _NO_CURSOR]
    started, snapshots, commits = time.monotonic(), {}, {}
    try:
        if names:
            with index.catalog.read() as connection:
                states, saved = get_facts(connection, _STATE), get_facts(connection, _SNAPSHOT)
                for name in states.keys() & names:
                    if states[name]["log"] == index.log.epoch and _due(states[name], saved.get(name), last):
                        snapshots[_key(name)] = _encode(connection, name)
                        commits[name] = states[name]["commits"]
    finally:  # the mirror does not wait for a catalog that is down
        seconds = time.monotonic() - started
        index.mirror.flush()
    if snapshots:
        started = time.monotonic()
        index.store.put(snapshots)
        cost = {"at": time.time(), "seconds": seconds + time.monotonic() - started}
        with index.catalog.write() as connection:
            for name, count in commits.items():
                set_fact(connection, _SNAPSHOT + name, cost | {"commits": count})


def _due(state: dict[str, Any], saved: dict[str, Any] | None, last: bool) -> bool:
    if saved is None:
        return bool(state["commits"])
    pause = max(_PAUSE_FACTOR * saved["seconds"], _LEAST_SECONDS)
    waited = (last and saved["seconds"] < _LEAST_SECONDS) or abs(time.time() - saved["at"]) > pause
    return bool(waited and state["commits"] != saved["commits"])


def _key(name: str) -> str:
    return f"sources/{quote(name, safe='')}.jsonl.gz"


def _encode(connection: Connection, name: str) -> bytes:
    """A header, then two lines an entry: its name in hex, and its value."""
    entries = sa.select(source_state.c.name, source_state.c.value).where(source_state.c.source == name)
    buffer = io.BytesIO()
    with gzip.open(buffer, "wb", compresslevel=1) as file:
        file.write(b'{"format":%d}\n' % FORMAT)
        for page in connection.execute(entries.execution_options(yield_per=5000)).partitions():
            file.write(b"".join(b'"%b"\n%b\n' % (key.hex().encode(), value) for key, value in page))
    return buffer.getvalue()


def _decode(name: str, snapshot: bytes) -> Iterator[tuple[str, bytes, bytes]]:
    try:
        with gzip.open(io.BytesIO(snapshot)) as file:
            check_format(orjson.loads(file.readline())["format"], f"The store's {_key(name)}")
            for key, value in zip(file, file, strict=True):
                yield name, bytes.fromhex(orjson.loads(key)), value.rstrip()
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise Damaged(
            f"The store's {_key(name)} is damaged.", hint="Remove it, and the source reads from its start."
        ) from error
