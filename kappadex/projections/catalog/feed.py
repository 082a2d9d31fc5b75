"""The feed: what became visible or hidden in the live generation, numbered in the order of commit."""

import time
from collections.abc import Mapping, Sequence
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.entities import Folded, dump_readers
from kappadex.projections.catalog.statements import put
from kappadex.projections.catalog.tables import feed

Kind = Literal["publish", "delete", "readers", "erase", "switch"]

_LAST = sa.select(sa.func.max(feed.c.sequence))


def last_sequence(connection: Connection) -> int:
    return connection.scalar(_LAST) or 0


def announce(
    connection: Connection,
    generation: int,
    notices: Sequence[tuple[Kind, str, str]],
    earlier: Mapping[str, Folded] | None = None,
) -> None:
    """Call it in the transaction that makes the change. A notice is a kind, an entity's key and a rank.

    A `readers` notice keeps the `earlier` list, so that those who were taken off it can be told.
    """
    now, rows = time.time(), []
    for number, (kind, key, rank) in enumerate(notices, last_sequence(connection) + 1 if notices else 0):
        readers = earlier[key].fold.readers if earlier and kind == "readers" else None
        rows.append((number, kind, now, generation, key, rank, dump_readers(readers)))
    put(connection, feed, rows)
