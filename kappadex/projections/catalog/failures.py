"""Versions that could not be built, and events that could not be read."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.statements import count_rows, find, put
from kappadex.projections.catalog.tables import Tables, parked_events
from kappadex.schema.positions import Position


class Failure(NamedTuple):
    key: str
    content: str
    reason: str
    attempts: int
    at: float
    retry: int
    """Whether an operator asked for another attempt."""


def load_failures(
    connection: Connection, tables: Tables, keys: Iterable[str]
) -> dict[str, dict[str, Failure]]:
    """By entity and content."""
    failures: dict[str, dict[str, Failure]] = defaultdict(dict)
    for row in find(connection, tables.failures.c.key, keys):
        failures[row[0]][row[1]] = Failure(*row)
    return failures


def forget_failures(
    connection: Connection, tables: Tables, keys: Iterable[str], settled: Callable[[Failure], bool]
) -> None:
    failures = tables.failures
    for failure in map(Failure._make, find(connection, failures.c.key, keys)):
        if settled(failure):
            same = (failures.c.key == failure.key, failures.c.content == failure.content)
            connection.execute(failures.delete().where(*same))


def park_events(connection: Connection, reasons: dict[Position, str]) -> None:
    now = time.time()
    rows = [(*position, printable(reason), now, 0) for position, reason in reasons.items()]
    put(connection, parked_events, rows, replace=False)


def count_failed(connection: Connection, tables: Tables) -> int:
    """Documents and events."""
    documents = count_rows(connection, sa.select(tables.failures.c.key).distinct().subquery())
    return documents + count_rows(connection, parked_events, parked_events.c.dismissed == 0)


def printable(reason: str) -> str:
    """A reason can quote a parser, which can quote anything."""
    return "".join(character if character.isprintable() else " " for character in reason[:1000])
