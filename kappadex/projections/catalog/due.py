"""The entities that wait for the build flow."""

import time
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.statements import Query, count_rows, find, put
from kappadex.projections.catalog.tables import Tables
from kappadex.schema.positions import Position


class Lane(IntEnum):
    """Work that would hold the rest up steps aside into a lane of its own."""

    MAIN = 0
    NEEDS_EMBEDDER = 1
    SLOW = 2


class Priority(IntEnum):
    FRESH = 0
    BULK = 1
    LOW = 2


class Due(NamedTuple):
    key: str
    lane: int
    priority: int
    since: float
    """Orders the queue."""
    changed_at: float
    traceparent: str | None
    shard: int
    epoch: int
    partition: int
    offset: int

    @property
    def position(self) -> Position:
        return Position(self.epoch, self.partition, self.offset)


class Share(NamedTuple):
    """Which of several processes this is. Each builds its own entities."""

    slot: int = 0
    slots: int = 1


def shard_of(key: str) -> int:
    return int(key[:4], 16)


def load_due(connection: Connection, tables: Tables, keys: list[str]) -> dict[str, Due]:
    return {row[0]: Due(*row) for row in find(connection, tables.due.c.key, keys)}


def due_at(connection: Connection, tables: Tables, positions: list[Position]) -> set[Position]:
    """Those of the positions as of which an entity is due."""
    if not positions:
        return set()
    values = {name: list(set(parts)) for name, *parts in zip(Position._fields, *positions, strict=True)}
    return {Position(*row) for row in connection.execute(_at(tables), values).all()} & set(positions)


def make_due(connection: Connection, tables: Tables, keys: Iterable[str]) -> None:
    """Have the entities looked at again, as of their last event."""
    history, now = tables.history.c, time.time()
    events = sorted(map(tuple, find(connection, history.key, keys, "key", "epoch", "partition", "offset")))
    last = {key: position for key, *position in events}
    rows = [Due(key, 0, int(Priority.BULK), now, now, None, shard_of(key), *at) for key, at in last.items()]
    put(connection, tables.due, rows, replace=False)


def queues(connection: Connection, tables: Tables) -> list[tuple[Lane, Priority]]:
    """The lanes and priorities that have work."""
    found = connection.execute(_queues(tables)).one()
    return [queue for queue, has_work in zip(_QUEUES, found, strict=True) if has_work]


def oldest_due(
    connection: Connection, tables: Tables, lane: Lane, priority: Priority, share: Share, limit: int
) -> list[Due]:
    values = {"lane": int(lane), "priority": int(priority), "limit": limit, **share._asdict()}
    return [Due(*row) for row in connection.execute(_oldest(tables), values).all()]


def oldest_change(connection: Connection, tables: Tables, time_field: str) -> float | None:
    """`since` or `changed_at`, of the entity that has waited longest."""
    firsts = (oldest_due(connection, tables, *queue, Share(), 1) for queue in queues(connection, tables))
    return min((getattr(due, time_field) for first in firsts for due in first), default=None)


def has_backlog(connection: Connection, tables: Tables, threshold: int) -> bool:
    """Whether low priority work has to pause. It does not count itself, or it would never resume."""
    due = tables.due.c
    others = sa.select(due.key).where(due.lane.in_(list(map(int, Lane))), due.priority < int(Priority.LOW))
    return count_rows(connection, others.limit(threshold + 1).subquery()) > threshold


_QUEUES = [(lane, priority) for priority in Priority for lane in Lane]


@lru_cache(64)
def _queues(tables: Tables) -> Query:
    due = tables.due.c
    return sa.select(*(sa.exists().where(due.lane == int(a), due.priority == int(b)) for a, b in _QUEUES))


@lru_cache(64)
def _at(tables: Tables) -> Query:
    columns = [tables.due.c[name] for name in Position._fields]
    return sa.select(*columns).where(*(each.in_(sa.bindparam(each.name, expanding=True)) for each in columns))


@lru_cache(64)
def _oldest(tables: Tables) -> Query:
    due = tables.due.c
    mine = due.shard % sa.bindparam("slots") == sa.bindparam("slot")
    queue = (due.lane == sa.bindparam("lane"), due.priority == sa.bindparam("priority"))
    return sa.select(tables.due).where(*queue, mine).order_by(due.since).limit(sa.bindparam("limit"))
