"""The feed: what became visible or hidden in the live generation, numbered in the order of commit."""

import time
from collections.abc import Sequence
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.database import put
from kappadex.projections.catalog.tables import feed

Kind = Literal["publish", "delete", "readers", "erase", "switch"]

_LAST = sa.select(sa.func.max(feed.c.sequence))


def last_sequence(connection: Connection) -> int:
    return connection.scalar(_LAST) or 0


def announce(connection: Connection, generation: int, notices: Sequence[tuple[Kind, str, str]]) -> None:
    """Call it in the transaction that makes the change. A notice is a kind, an entity's key and a rank."""
    if notices:
        now, numbered = time.time(), enumerate(notices, last_sequence(connection) + 1)
        put(
            connection,
            feed,
            [(number, kind, now, generation, key, rank) for number, (kind, key, rank) in numbered],
        )
