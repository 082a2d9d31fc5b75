"""Erase floors, which hold in every generation, and the removal work that each still needs."""

import time
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from sqlalchemy import Connection

from kappadex.projections.catalog.statements import find, put
from kappadex.projections.catalog.tables import erasures


class Remaining(IntEnum):
    NOTHING = 0
    PAYLOADS = 1
    EVERYTHING = 2


class Erasure(NamedTuple):
    key: str
    floor: str
    remaining: int
    marked_at: float


def erase_floors(connection: Connection, keys: Iterable[str]) -> dict[str, str]:
    return dict(find(connection, erasures.c.key, keys, "key", "floor"))


def mark_erasures(connection: Connection, floors: dict[str, str]) -> None:
    """For entities that were erased, or that got a stale payload after that."""
    known = {row[0]: Erasure(*row) for row in find(connection, erasures.c.key, floors)}
    rows = []
    for key, floor in floors.items():
        before = known.get(key) or Erasure(key, "", Remaining.NOTHING, 0)
        work = Remaining.EVERYTHING if floor > before.floor else Remaining.PAYLOADS
        rows.append(Erasure(key, max(floor, before.floor), int(max(work, before.remaining)), time.time()))
    put(connection, erasures, rows)


def unfinished_erasures(connection: Connection) -> list[Erasure]:
    unfinished = [int(Remaining.PAYLOADS), int(Remaining.EVERYTHING)]
    return [Erasure(*row) for row in find(connection, erasures.c.remaining, unfinished)]


def finish_erasures(connection: Connection, done: list[Erasure]) -> None:
    """One that was marked again meanwhile stays unfinished."""
    unchanged = set(done) & set(unfinished_erasures(connection))
    put(connection, erasures, [erasure._replace(remaining=int(Remaining.NOTHING)) for erasure in unchanged])
