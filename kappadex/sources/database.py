"""Reading one table, a page at a time. No transaction stays open between pages, so writers never wait."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Event
from typing import Any, Protocol

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError
from sqlalchemy.sql.elements import ColumnElement

from kappadex.schema.errors import BadInput, Outage
from kappadex.schema.settings.feeds import DatabaseSettings
from kappadex.sources.problems import Problems
from kappadex.sources.rows import Row
from kappadex.sources.source import Capture

_CONNECT_SECONDS = 10


class Table:
    """Its columns have no types: a value goes back into a query exactly as the driver returned it."""

    def __init__(self, engine: sa.Engine, settings: DatabaseSettings, columns: Sequence[str]) -> None:
        self._engine = engine
        self._page_size = settings.page_size
        inspector = sa.inspect(engine)
        if not inspector.has_table(settings.table, settings.table_schema):
            raise BadInput(f"The database has no table {settings.table}.", hint="Check `table`.")
        found = [column["name"] for column in inspector.get_columns(settings.table, settings.table_schema)]
        if missing := [name for name in columns if name not in found]:
            raise BadInput(
                f"Table {settings.table} has no column {', '.join(missing)}.",
                hint=f"Its columns are {', '.join(found)}.",
            )
        self.primary_key = inspector.get_pk_constraint(settings.table, settings.table_schema)[
            "constrained_columns"
        ]
        self.c = sa.table(settings.table, *map(sa.column, found), schema=settings.table_schema).c
        self._selected = [self.c[name] for name in dict.fromkeys([*columns, *self.primary_key])]

    def scalar(self, value: ColumnElement[Any], *where: ColumnElement[bool]) -> Any:
        with self._engine.connect() as connection:
            return connection.scalar(sa.select(value).where(*where))

    def pages(self, order: Sequence[str], *where: ColumnElement[bool]) -> Iterator[Sequence[Row]]:
        """The matching rows that have no NULL in `order`, which must be unique."""
        columns = [self.c[name] for name in order]
        query = sa.select(*self._selected).where(*where, *(column.is_not(None) for column in columns))
        rest = query = query.order_by(*columns).limit(self._page_size)
        while True:
            with self._engine.connect() as connection:
                page = [dict(row) for row in connection.execute(rest).mappings()]
            if page:
                yield page
            if len(page) < self._page_size:
                return
            last = [bound(page[-1][name]) for name in order]
            rest = query.where(sa.tuple_(*columns) > sa.tuple_(*last) if last[1:] else columns[0] > last[0])


def bound(value: Any) -> ColumnElement[Any]:
    """A parameter whose type the database infers."""
    return sa.bindparam(None, value, type_=sa.types.NullType())


class Reader(Protocol):
    problems: Problems

    def poll(self) -> None:
        """Capture what is cheap to find."""

    def reconcile(self) -> None:
        """Capture all that has changed."""


class DatabaseSource(ABC):
    def __init__(self, settings: DatabaseSettings, columns: Sequence[str | None]) -> None:
        self._database = settings
        self._columns = [*filter(None, columns), *settings.columns]

    @abstractmethod
    def _reader(self, table: Table, capture: Capture, stop: Event) -> Reader: ...

    def sync(self, capture: Capture, stop: Event) -> None:
        with _open_table(self._database, self._columns) as table:
            reader = self._reader(table, capture, stop)
            reader.reconcile()
        reader.problems.raise_held()

    def follow(self, capture: Capture, stop: Event) -> None:
        pause = self._database.reconcile_seconds
        with _open_table(self._database, self._columns) as table:
            reader, due = self._reader(table, capture, stop), time.monotonic() + pause
            while not stop.wait(min(self._database.poll_seconds, pause)):
                reader.poll()
                if time.monotonic() >= due:
                    reader.reconcile()
                    due = time.monotonic() + pause


@contextmanager
def _open_table(settings: DatabaseSettings, columns: Sequence[str]) -> Iterator[Table]:
    """Any database error within becomes an Outage that holds no password."""
    url = _url(settings)
    try:
        engine = _engine(url)
    except (ImportError, ArgumentError) as error:
        raise BadInput(
            f"No driver for {url.drivername} can be loaded.",
            hint="Install one: the `postgres` extra, or PyMySQL for mysql+pymysql://.",
        ) from error
    try:
        yield Table(engine, settings, columns)
    except SQLAlchemyError as error:
        cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
        for secret in filter(None, (url.password, *url.normalized_query.get("password", ()))):
            cause = cause.replace(secret, "***")
        raise Outage(
            f"Cannot read table {settings.table}: {cause.rstrip('.')}.",
            hint="Check that the database is up, and the source's `url` and `password_env`.",
        ) from None
    finally:
        engine.dispose()


def _url(settings: DatabaseSettings) -> sa.URL:
    try:
        url = sa.make_url(settings.url)
    except (ArgumentError, ValueError):
        url = None
    # The tail of a password with a bare @ is read as the host, which errors would then show.
    if url is None or "@" in (url.host or ""):
        raise BadInput(
            "The source's `url` is not a SQLAlchemy URL.",
            hint="Write postgresql://USER@HOST/DATABASE, and name the password's variable in `password_env`.",
        )
    if url.get_backend_name() == "sqlite" and not os.path.isfile(url.database or ""):
        raise Outage(f"There is no SQLite database at {url.database}.", hint="Check the source's `url`.")
    if settings.password_env is None:
        return url
    if settings.password_env not in os.environ:
        raise BadInput("The variable that `password_env` names is not set.", hint="Set it and start again.")
    return url.set(password=os.environ[settings.password_env])


def _engine(url: sa.URL) -> sa.Engine:
    patient = url.get_backend_name() in ("postgresql", "mysql") and "connect_timeout" not in url.query
    engine = sa.create_engine(
        url, hide_parameters=True, connect_args={"connect_timeout": _CONNECT_SECONDS} if patient else {}
    )

    # A value that the driver cannot convert would fail its whole page, at every try.
    @sa.event.listens_for(engine, "connect")
    def tolerate(connection: Any, _: Any) -> None:
        if engine.driver == "pysqlite":
            connection.text_factory = lambda raw: raw.decode(errors="surrogateescape")
        elif engine.driver == "psycopg":
            from psycopg.types.string import TextLoader

            for name in ("date", "timestamp", "timestamptz"):  # They may be 'infinity'.
                connection.adapters.register_loader(name, TextLoader)

    return engine
