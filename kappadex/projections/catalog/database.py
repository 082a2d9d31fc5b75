"""Transactions on the catalog, the same on SQLite and PostgreSQL."""

import copy
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.schema.errors import BadInput, Damaged, Outage

T = TypeVar("T")
Row = sa.Row[*tuple[Any, ...]]
Query = sa.Select[*tuple[Any, ...]]

VALUES: sa.BindParameter[Any] = sa.bindparam("values", expanding=True)

_WRITER_LOCK = 0x6B617070
_MEANWHILE_ROWS = 2048
_SQLITE_PRAGMAS = ("auto_vacuum=INCREMENTAL", "journal_mode=WAL", "synchronous=NORMAL", "secure_delete=OFF")
LIMIT_PAUSE = "set_config('idle_in_transaction_session_timeout', '15s', true)"
"""A process that is paused inside a transaction must not hold the others up for long."""
# Nor must a writer that, once it has its turn, waits for a long read to let go of a table.
_POSTGRES_WRITE = (
    f"SELECT {LIMIT_PAUSE}, pg_advisory_xact_lock({_WRITER_LOCK}), set_config('lock_timeout', '10s', true)"
)


class Database:
    """Readers get a snapshot and never wait. Writers take turns, so a check and its write are one step."""

    def __init__(self, url: str) -> None:
        self._engine = _engine(url)
        self._turn = threading.Lock()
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
        with self.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.embedded else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
            )
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A power cut can undo the last commits, which the log then repeats. See `flush`."""
        with self._turn, self._connect(self._writer) as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.embedded else _POSTGRES_WRITE)
            self._guard(connection)
            yield connection
            connection.commit()

    def flush(self) -> None:
        """Make the commits so far outlast a power cut: for what the log cannot repeat."""
        if self.embedded:
            self._run_alone("PRAGMA wal_checkpoint(FULL)")

    def shrink(self) -> None:
        """Give free pages back to the disk."""
        if self.embedded:
            self._run_alone("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def scrub(self) -> None:
        """Rewrite the files, so that no deleted row lingers in them."""
        if not self.embedded:
            with self.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM FULL")
            return
        self._run_alone("VACUUM")
        with self.connect() as connection:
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
        with self._turn, self._connect(self._writer) as connection:
            driver: Any = connection.connection.driver_connection
            try:
                driver.executescript(f"PRAGMA busy_timeout=1000; {script}")
            except driver.OperationalError as error:
                raise self._outage(str(error)) from error
            finally:
                driver.execute("PRAGMA busy_timeout=60000")

    def connect(self) -> AbstractContextManager[Connection]:
        """A bare connection, whose errors are kappadex's."""
        return self._connect(self._engine)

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
        f"postgresql+psycopg://{rest}", paramstyle="format", pool_size=8, pool_pre_ping=True, **shared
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


def sliced(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while piece := list(islice(iterator, size)):
        yield piece


def put(
    connection: Connection, table: sa.Table, rows: Iterable[Sequence[Any]], *, replace: bool = True
) -> None:
    """Insert whole rows with distinct keys. An existing row is replaced, or else kept.

    Many rows go in one statement: the SQLite driver gives up the GIL at each, and waits to get it back.
    """
    head, values, tail = _insert(table, connection.dialect, replace)
    marks = values[1:-1].split(", ")
    for piece in sliced(rows, 512):
        # The driver is slow to bind None, so a column that has nothing else is written into the statement.
        columns = [
            None if column.count(None) == len(piece) else column for column in zip(*piece, strict=True)
        ]
        row = ",".join(mark if column else "NULL" for mark, column in zip(marks, columns, strict=True))
        bound = chain.from_iterable(zip(*filter(None, columns), strict=True))
        connection.exec_driver_sql(f"{head}{','.join([f'({row})'] * len(piece))}{tail}", tuple(bound))


def put_meanwhile(connection: Connection, table: sa.Table, rows: Iterator[Sequence[Any]]) -> None:
    """Insert new rows in another thread while the next are being made, which must not use the connection."""
    with ThreadPoolExecutor(1, "put") as thread:
        puts = []
        while len(piece := list(islice(rows, _MEANWHILE_ROWS))) == _MEANWHILE_ROWS:
            puts.append(thread.submit(put, connection, table, piece, replace=False))
    for done in puts:
        done.result()
    put(connection, table, piece, replace=False)


def find(connection: Connection, column: sa.Column[Any], values: Iterable[Any], *names: str) -> list[Row]:
    """The rows for which the column has one of the values: whole, or only the named columns."""
    return fetch(connection, _select(column, names), values)


def fetch(connection: Connection, query: Query, values: Iterable[Any]) -> list[Row]:
    """Run a query that tests `.in_(VALUES)`, for any number of values."""
    return [
        row for piece in sliced(values, 5000) for row in connection.execute(query, {"values": piece}).all()
    ]


def remove(connection: Connection, column: sa.Column[Any], values: Iterable[Any]) -> None:
    """Delete the rows for which the column has one of the values."""
    for piece in sliced(values, 5000):
        connection.execute(_delete(column), {"values": piece})


def change(connection: Connection, column: sa.Column[Any], values: Iterable[Any], **new: Any) -> None:
    """Update the rows for which the column has one of the values."""
    for piece in sliced(values, 5000):
        connection.execute(_update(column), {"values": piece, **new})


def count_rows(connection: Connection, table: sa.FromClause, *where: sa.ColumnElement[bool]) -> int:
    return connection.scalar(sa.select(sa.func.count()).select_from(table).where(*where)) or 0


@lru_cache(256)
def _select(column: sa.Column[Any], names: tuple[str, ...]) -> Query:
    columns = [column.table.c[name] for name in names] or column.table.c
    return sa.select(*columns).where(column.in_(VALUES))


@lru_cache(256)
def _update(column: sa.Column[Any]) -> sa.Update:
    return column.table.update().where(column.in_(VALUES))


@lru_cache(256)
def _delete(column: sa.Column[Any]) -> sa.Delete:
    return column.table.delete().where(column.in_(VALUES))


@lru_cache(256)
def _insert(table: sa.Table, dialect: sa.Dialect, replace: bool) -> tuple[str, str, str]:
    insert = getattr(sa.dialects, dialect.name).insert(table).inline()
    others = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    if replace and others:
        insert = insert.on_conflict_do_update(index_elements=table.primary_key, set_=others)
    else:
        insert = insert.on_conflict_do_nothing()
    head, values, tail = re.split(r"(?<=VALUES )(\([^)]*\))", str(insert.compile(dialect=dialect)))
    return head, values, tail
