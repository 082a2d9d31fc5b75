"""Transactions on the catalog, the same on SQLite and PostgreSQL."""

import copy
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.schema.errors import BadInput, Damaged, Outage

_WRITER_LOCK = 0x6B617070
_SQLITE_PRAGMAS = ("auto_vacuum=INCREMENTAL", "journal_mode=WAL", "synchronous=NORMAL", "secure_delete=OFF")
_SHRINK_PAGES = 1000
LIMIT_PAUSE = "set_config('idle_in_transaction_session_timeout', '15s', true)"
"""A process that is paused inside a transaction must not hold the others up for long."""
# Nor must a writer that, once it has its turn, waits for a long read to let go of a table.
_POSTGRES_WRITE = (
    f"BEGIN; SELECT {LIMIT_PAUSE}, pg_advisory_xact_lock({_WRITER_LOCK}),"
    " set_config('lock_timeout', '10s', true)"
)
_POSTGRES_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"


class Database:
    """Readers get a snapshot and never wait. Writers take turns, so a check and its write are one step."""

    def __init__(self, url: str) -> None:
        self._engine = _engine(url)
        self._writing, self._next = threading.Lock(), threading.Lock()
        self.embedded = self._engine.dialect.name == "sqlite"
        # On SQLite one connection does all the writing, so that its large page cache stays valid.
        self._writer = _engine(url, cache_kib=32_000) if self.embedded else self._engine
        self.name = self._engine.url.database
        self._guard: Callable[[Connection], None] = lambda _: None

    def guarded(self, guard: Callable[[Connection], None]) -> "Database":
        """The same database, where `guard` opens every write and can refuse it."""
        guarded = copy.copy(self)
        guarded._guard = guard
        return guarded

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """The snapshot is taken by the first statement."""
        with self._transaction(self._engine, "BEGIN" if self.embedded else _POSTGRES_READ) as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A power cut can undo the last commits, which the log then repeats. See `flush`."""
        begin = "BEGIN IMMEDIATE" if self.embedded else _POSTGRES_WRITE
        with self._turn(), self._transaction(self._writer, begin) as connection:
            self._guard(connection)
            yield connection

    def flush(self) -> None:
        """Make the commits so far outlast a power cut: for what the log cannot repeat."""
        if self.embedded:
            self._run_alone("PRAGMA wal_checkpoint(FULL)")

    def shrink(self, seconds: float) -> None:
        """Give free pages back to the disk, a few at a time, so that other writers get their turns.

        SQLite searches its list of free pages for each, so a long list is slow. Later writes use what is left.
        """
        if not self.embedded:
            return
        deadline = time.monotonic() + seconds
        with self.glance() as connection:
            free = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        for _ in range(0, free, _SHRINK_PAGES):
            self._run_alone(f"PRAGMA incremental_vacuum({_SHRINK_PAGES})")
            if time.monotonic() > deadline:
                break
        self._run_alone("PRAGMA wal_checkpoint(TRUNCATE)")

    def scrub(self) -> None:
        """Rewrite the files, so that no deleted row lingers in them."""
        if not self.embedded:
            with self.glance() as connection:
                connection.exec_driver_sql("VACUUM FULL")
            return
        self._run_alone("VACUUM")
        with self.glance() as connection:
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise Outage("A long read of the catalog keeps its write-ahead log from being emptied.")

    def close(self) -> None:
        self._writer.dispose()
        self._engine.dispose()

    def _outage(self, cause: str) -> Outage:
        hint = "Check that its folder is writable and its disk has room." if self.embedded else None
        return Outage(f"The catalog cannot be used: {cause} ({self.name}).", hint=hint)

    def _run_alone(self, script: str) -> None:
        # A checkpoint blocks writers while it waits for readers, so it does not wait long.
        with self._turn(), self._connect(self._writer) as connection:
            driver: Any = connection.connection.driver_connection
            try:
                driver.executescript(f"PRAGMA busy_timeout=1000; {script}")
            except driver.OperationalError as error:
                raise self._outage(str(error)) from error
            finally:
                driver.execute("PRAGMA busy_timeout=60000")

    def glance(self) -> AbstractContextManager[Connection]:
        """Outside any transaction, which saves two round trips. Each statement sees a moment of its own."""
        return self._connect(self._engine)

    def held(self) -> AbstractContextManager[Connection]:
        """A transaction that neither takes the writer's turn nor keeps a snapshot, and ends in a rollback."""
        return self._begin(self._engine, "BEGIN")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """With one lock, a busy writer would take it again before the one who waits has woken."""
        with self._next:
            self._writing.acquire()
        try:
            yield
        finally:
            self._writing.release()

    @contextmanager
    def _transaction(self, engine: sa.Engine, begin: str) -> Iterator[Connection]:
        with self._begin(engine, begin) as connection:
            yield connection
            connection.commit()  # a read too: psycopg forgets its prepared statements at a rollback

    @contextmanager
    def _begin(self, engine: sa.Engine, begin: str) -> Iterator[Connection]:
        with self._connect(engine) as connection:
            try:
                connection.exec_driver_sql(begin)
            except sa.exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                connection.rollback()  # it died in the pool, so a new one is tried
                connection.exec_driver_sql(begin)
            yield connection

    @contextmanager
    def _connect(self, engine: sa.Engine) -> Iterator[Connection]:
        try:
            with engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            if getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise Damaged(
                    f"The catalog {self.name} is damaged: {cause}.",
                    hint="Move it away and start kappadex again: the log rebuilds it.",
                ) from error
            dropped = getattr(error.orig, "sqlstate", None) == "42P01"  # a generation's table, just now
            if dropped or error.connection_invalidated or isinstance(error, sa.exc.OperationalError):
                raise self._outage(cause) from error
            raise


def _engine(url: str, cache_kib: int = 2000) -> sa.Engine:
    shared: dict[str, Any] = {"max_overflow": -1, "hide_parameters": True}
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite":
        Path(rest[1:]).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=rest[1:]),
            connect_args={"isolation_level": None, "timeout": 60, "cached_statements": 64},
            pool_size=32,
            pool_use_lifo=True,
            **shared,
        )
        sa.event.listen(engine, "connect", partial(_tune_sqlite, cache_kib))
        return engine
    if scheme not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise BadInput("catalog.url starts with neither sqlite:/// nor postgresql://.")
    try:
        from kappadex.projections.catalog.postgres import connect
    except ImportError as error:
        raise BadInput("A PostgreSQL catalog needs psycopg.", hint="Install the `postgres` extra.") from error
    engine = sa.create_engine(
        f"postgresql+psycopg://{rest}",
        paramstyle="format",
        pool_size=16,
        pool_use_lifo=True,
        isolation_level="AUTOCOMMIT",
        **shared,
    )
    sa.event.listen(
        engine, "do_connect", lambda _dialect, _record, _arguments, parameters: connect(parameters)
    )
    return engine


def _tune_sqlite(cache_kib: int, driver: Any, _: object) -> None:
    # Setting auto_vacuum writes, so only a new file gets it.
    new = not driver.execute("PRAGMA page_count").fetchone()[0]
    for pragma in _SQLITE_PRAGMAS[0 if new else 1 :]:
        driver.execute(f"PRAGMA {pragma}")
    driver.execute("PRAGMA wal_autocheckpoint=4000")
    driver.execute(f"PRAGMA cache_size=-{cache_kib}")
    driver.execute("PRAGMA journal_size_limit=67108864")
