"""Statements on many rows at once, in the form that each database is quickest at."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain, islice
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

T = TypeVar("T")
Row = sa.Row[*tuple[Any, ...]]
Query = sa.Select[*tuple[Any, ...]]

_STATEMENT_ROWS = 512
_MEANWHILE_ROWS = 2048


class among(sa.FunctionElement[bool]):
    """The test that a column has one of the values which `fetch` brings."""

    inherit_cache = True


@compiles(among, "sqlite")
def _in_list(element: among, compiler: SQLCompiler, **options: Any) -> str:
    (column,) = element.clauses
    return compiler.process(column.in_(sa.bindparam("values", expanding=True)), **options)


@compiles(among, "postgresql")
def _in_array(element: among, compiler: SQLCompiler, **options: Any) -> str:
    (column,) = element.clauses
    return (
        f"{compiler.process(column, **options)} = ANY({compiler.process(sa.bindparam('values'), **options)})"
    )


def sliced(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while piece := list(islice(iterator, size)):
        yield piece


def put(
    connection: Connection, table: sa.Table, rows: Iterable[Sequence[Any]], *, replace: bool = True
) -> None:
    """Insert whole rows with distinct keys. An existing row is replaced, or else kept."""
    head, tail = _insert(table, connection.dialect, replace)
    if connection.dialect.name == "postgresql":
        arrays = ", ".join(f"%b::{_type(column, connection.dialect)}[]" for column in table.c)
        for piece in sliced(rows, 8 * _STATEMENT_ROWS):
            arguments = tuple(map(list, zip(*piece, strict=True)))
            connection.exec_driver_sql(f"{head} SELECT * FROM unnest({arrays}) {tail}", arguments)
        return
    # Many rows go in one statement: the SQLite driver gives up the GIL at each, and waits to get it back.
    for piece in sliced(rows, _STATEMENT_ROWS):
        # It is slow to bind None, so a column that has nothing else is written into the statement.
        columns = [
            None if column[0] is None and column.count(None) == len(piece) else column
            for column in zip(*piece, strict=True)
        ]
        row = ",".join("?" if column else "NULL" for column in columns)
        bound = chain.from_iterable(zip(*filter(None, columns), strict=True))
        connection.exec_driver_sql(
            f"{head} VALUES {','.join([f'({row})'] * len(piece))} {tail}", tuple(bound)
        )


def add(connection: Connection, table: sa.Table, rows: Iterator[Sequence[Any]]) -> None:
    """Insert rows whose keys are new, while the next are being made, which must not use the connection."""
    piece = list(islice(rows, _MEANWHILE_ROWS))
    if len(piece) < _MEANWHILE_ROWS:
        put(connection, table, piece, replace=False)
    elif connection.dialect.name == "postgresql":
        from kappadex.projections.catalog.postgres import copy_rows

        copy_rows(connection, table, chain(piece, rows))
    else:
        with ThreadPoolExecutor(1, "put") as thread:
            pieces = chain([piece], sliced(rows, _MEANWHILE_ROWS))
            for done in [thread.submit(put, connection, table, each, replace=False) for each in pieces]:
                done.result()


def find(connection: Connection, column: sa.Column[Any], values: Iterable[Any], *names: str) -> list[Row]:
    """The rows for which the column has one of the values: whole, or only the named columns."""
    return fetch(connection, _select(column, names), values)


def fetch(connection: Connection, query: Query, values: Iterable[Any]) -> list[Row]:
    """Run a query that tests `among`, for any number of values."""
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
    return sa.select(*columns).where(among(column))


@lru_cache(256)
def _update(column: sa.Column[Any]) -> sa.Update:
    return column.table.update().where(among(column))


@lru_cache(256)
def _delete(column: sa.Column[Any]) -> sa.Delete:
    return column.table.delete().where(among(column))


@lru_cache(256)
def _insert(table: sa.Table, dialect: sa.Dialect, replace: bool) -> tuple[str, str]:
    """What comes before the rows, and what after."""
    insert = getattr(sa.dialects, dialect.name).insert(table).inline()
    others = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    if replace and others:
        insert = insert.on_conflict_do_update(index_elements=table.primary_key, set_=others)
    else:
        insert = insert.on_conflict_do_nothing()
    head, tail = re.split(r" VALUES \([^)]*\) ", str(insert.compile(dialect=dialect)))
    return head, tail


@lru_cache(1024)
def _type(column: sa.Column[Any], dialect: sa.Dialect) -> str:
    return column.type.compile(dialect).partition(" COLLATE")[0]
