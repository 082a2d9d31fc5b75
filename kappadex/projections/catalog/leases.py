"""Leases on indexing. Every write of the flows checks its lease, so a process that lost one changes nothing.

The processes that hold a lease share the work. Whenever one comes or goes, a new term begins and all that was
under way is fenced off, so no entity is ever built by two at once.
"""

import secrets
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.due import Share
from kappadex.projections.catalog.facts import get_fact, set_fact
from kappadex.projections.catalog.statements import put, remove
from kappadex.projections.catalog.tables import leases
from kappadex.schema.errors import Outage

LEASE_SECONDS = 10.0

_TERM = "term"


class Fenced(Outage):
    """This process has lost the right to do the work, which goes on elsewhere or in the next term."""


class Seat(NamedTuple):
    """Which of the configured processes one wants to be."""

    slot: int = 0
    slots: int = 1


class Lease(NamedTuple):
    """One process's part in one term."""

    holder: str
    term: str
    members: tuple[int, ...]
    """The slots that are held."""
    share: Share

    def current(self, connection: Connection) -> bool:
        return bool(get_fact(connection, _TERM) == self.term)

    def check(self, connection: Connection) -> None:
        if not self.current(connection):
            raise Fenced("The indexing processes have changed.")


def hold(connection: Connection, seat: Seat, holder: str, *, dead: str | None = None) -> Lease | None:
    """Take or renew a lease. None while another process holds this slot, or one of another process count.

    Holders whose names start with `dead` are known to have ended, so their leases are not waited out.
    """
    now, rows = _now(connection), connection.execute(sa.select(leases)).all()
    others = [row for row in rows if row.holder != holder]
    alive = [
        row for row in others if row.expires_at > now and (dead is None or not row.holder.startswith(dead))
    ]
    if any(row.slot == seat.slot or row.slots != seat.slots for row in alive):
        return None
    remove(connection, leases.c.slot, [row.slot for row in others if row not in alive])
    put(connection, leases, [(*seat, holder, now + LEASE_SECONDS)])
    term = get_fact(connection, _TERM) if len(alive) == len(others) < len(rows) else _new_term(connection)
    members = tuple(sorted([seat.slot, *(row.slot for row in alive)]))
    return Lease(holder, term, members, Share(members.index(seat.slot), len(members)))


def release(connection: Connection, holder: str) -> None:
    if connection.execute(leases.delete().where(leases.c.holder == holder)).rowcount:
        _new_term(connection)


def indexing(connection: Connection) -> bool:
    """Whether some process runs the flows."""
    return bool(connection.scalar(sa.select(sa.exists().where(leases.c.expires_at > _now(connection)))))


def _new_term(connection: Connection) -> str:
    term = secrets.token_hex(8)
    set_fact(connection, _TERM, term)
    return term


def _now(connection: Connection) -> float:
    """The database's clock, which all hosts share."""
    if connection.dialect.name == "sqlite":
        return float(connection.exec_driver_sql("SELECT (julianday('now') - 2440587.5) * 86400").scalar_one())
    return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())
