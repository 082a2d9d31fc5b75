"""An event log in one SQLite file.

Rows move in and out many to a statement. sqlite3 gives up the GIL at every step, and beside a busy
thread it waits milliseconds to get it back.
"""

import secrets
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path

from filelock import FileLock

from kappadex.log.event_log import Page, Record, check_streams
from kappadex.log.folder_store import make_private_folder
from kappadex.schema.errors import Damaged, Outage, Refused
from kappadex.schema.events import Event, encode_event
from kappadex.schema.formats import FORMAT, check_format
from kappadex.schema.positions import Offsets, Position, Stream

_POLL_SECONDS, _IDLE_POLL_SECONDS = 0.02, 0.1
"""For the appends of other processes. This one's wake its readers."""
_IDLE_AFTER_SECONDS = 2
_BUSY_SECONDS = 30
_ROWS_AN_INSERT = 256
_TABLES = (
    "log (format INTEGER NOT NULL, id TEXT NOT NULL)",
    "partitions (partition INTEGER PRIMARY KEY, next_offset INTEGER NOT NULL)",
    "events (partition INTEGER, offset INTEGER, value BLOB NOT NULL, PRIMARY KEY (partition, offset))",
)


class SqliteLog:
    def __init__(self, path: Path, partitions: int) -> None:
        """Create the file, with this many partitions, unless it exists."""
        self.name = str(path)
        self.epoch = 0
        self._path = path
        self._lock = threading.Lock()
        self._appended = threading.Condition()
        self._appends = 0
        with self._errors():
            make_private_folder(path.parent)
            # Turning WAL on does not wait for another process that is doing the same.
            with FileLock(f"{path}.lock", timeout=_BUSY_SECONDS):
                if not path.exists():
                    path.touch(0o600)
                self._inode = path.stat().st_ino
                self._writer = self._connect()
                self._create(partitions)
            found, self.identity = self._writer.execute("SELECT format, id FROM log").fetchone()
            check_format(found, f"The log at {path}")
            self.partitions = len(_ends(self._writer))
            # With a connection of its own, ends() does not queue behind an append.
            self._watcher = self._connect()
            self._watcher_lock = threading.Lock()

    def append(self, events: Sequence[Event]) -> list[Position]:
        routed = [(zlib.crc32(e.entity.partition_key) % self.partitions, encode_event(e)) for e in events]
        if not routed:
            return []
        positions = []
        cells: list[int | bytes] = []
        with self._errors(), self._lock, self._writer as db:
            self._check_file()
            db.execute("BEGIN IMMEDIATE")
            ends = _ends(db)
            for partition, value in routed:
                positions.append(Position(self.epoch, partition, ends[partition]))
                cells += partition, ends[partition], value
                ends[partition] += 1
            for first in range(0, len(cells), 3 * _ROWS_AN_INSERT):
                some = cells[first : first + 3 * _ROWS_AN_INSERT]
                db.execute("INSERT INTO events VALUES " + ",".join(["(?,?,?)"] * (len(some) // 3)), some)
            db.executemany(
                "UPDATE partitions SET next_offset = ? WHERE partition = ?",
                [(ends[partition], partition) for partition in {partition for partition, _ in routed}],
            )
        with self._appended:
            self._appends += 1
            self._appended.notify_all()
        return positions

    def starts(self) -> dict[Stream, int]:
        first = "SELECT min(offset) FROM events WHERE events.partition = partitions.partition"
        with self._errors(), self._watcher_lock:
            rows = self._watcher.execute(
                f"SELECT partition, coalesce(({first}), next_offset) FROM partitions"
            )
            return {Stream(self.epoch, partition): start for partition, start in rows}

    def ends(self) -> dict[Stream, int]:
        with self._errors(), self._watcher_lock:
            self._check_file()
            return {Stream(self.epoch, partition): end for partition, end in enumerate(_ends(self._watcher))}

    def reader(self, offsets: Offsets) -> "_Reader":
        check_streams(self, offsets)
        return _Reader(self, offsets)

    def close(self) -> None:
        with self._lock, self._watcher_lock:
            self._watcher.close()
            self._writer.close()

    def _connect(self) -> sqlite3.Connection:
        self._check_file()
        db = sqlite3.connect(self._path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")
        db.execute("PRAGMA journal_size_limit = 16777216")
        return db

    def _create(self, partitions: int) -> None:
        with self._writer as db:
            tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
            if "log" in tables:
                return
            if tables:
                raise Refused(f"{self._path} is a database of something else.", hint="Check [log] url.")
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("BEGIN IMMEDIATE")
            for table in _TABLES:
                db.execute(f"CREATE TABLE {table}")
            db.execute("INSERT INTO log VALUES (?, ?)", (FORMAT, secrets.token_hex(16)))
            db.executemany("INSERT INTO partitions VALUES (?, 0)", [(n,) for n in range(partitions)])

    def _check_file(self) -> None:
        """SQLite would go on acknowledging writes to a deleted file."""
        if not self._path.exists() or self._path.stat().st_ino != self._inode:
            raise Refused(
                f"The log at {self._path} was removed or replaced while in use.",
                hint="Stop kappadex, then put the file back or run `kappadex restore`.",
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, sqlite3.ProgrammingError, OSError) as error:
            raise Outage(f"Cannot use the log at {self._path}: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise Damaged(
                f"The log at {self._path} is damaged: {error}.",
                hint="Move it away and run `kappadex restore`.",
            ) from error


class _Reader:
    def __init__(self, log: SqliteLog, offsets: Offsets) -> None:
        self._log = log
        self._offsets = dict(offsets)
        self._read_at = time.monotonic()
        with log._errors():
            self._db = log._connect()

    def read(self, limit: int, timeout_seconds: float) -> list[Page]:
        log = self._log
        deadline = time.monotonic() + timeout_seconds
        with log._errors():
            while True:
                appends = log._appends
                ends = _ends(self._db)
                due = [stream for stream, at in self._offsets.items() if at != ends[stream.partition]]
                left = deadline - time.monotonic()
                if due or left <= 0:
                    break
                idle = time.monotonic() - self._read_at > _IDLE_AFTER_SECONDS
                with log._appended:
                    if log._appends == appends:
                        log._appended.wait(min(left, _IDLE_POLL_SECONDS if idle else _POLL_SECONDS))
            due = due[:limit]
            pages = [self._page(stream, ends[stream.partition], limit // len(due)) for stream in due]
        for page in pages:
            self._read_at = time.monotonic()
            del self._offsets[page.stream]  # To the back of the queue.
            self._offsets[page.stream] = page.end
        return pages

    def close(self) -> None:
        self._db.close()

    def _page(self, stream: Stream, end: int, limit: int) -> Page:
        start = self._offsets[stream]
        if start > end:
            raise Damaged(f"Stream {stream} of the log at {self._log.name} ends at {end}, before {start}.")
        end = min(end, start + limit)
        count, lengths, joined = self._db.execute(
            "SELECT count(*), group_concat(length(value)), CAST(group_concat(value, '') AS BLOB) FROM"
            " (SELECT CAST(value AS BLOB) AS value FROM events"
            " WHERE partition = ? AND offset >= ? AND offset < ? ORDER BY offset)",
            (stream.partition, start, end),
        ).fetchone()
        if count != end - start:
            raise Damaged(
                f"The log at {self._log.name} has lost events of stream {stream}"
                f" between offsets {start} and {end}."
            )
        joined = joined or b""
        bounds = pairwise(accumulate(map(int, lengths.split(",")), initial=0))
        return Page(stream, start, end, [Record(at, joined[a:b]) for at, (a, b) in enumerate(bounds, start)])


def _ends(db: sqlite3.Connection) -> list[int]:
    (ends,) = db.execute(
        "SELECT group_concat(next_offset) FROM (SELECT next_offset FROM partitions ORDER BY partition)"
    ).fetchone()
    return [int(end) for end in ends.split(",")]
