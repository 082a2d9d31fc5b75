"""Leases on indexing. Every write of the flows checks its lease, so a process that lost one changes nothing."""

import secrets
from dataclasses import dataclass, field

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.database import put
from kappadex.projections.catalog.due import Share
from kappadex.projections.catalog.tables import leases
from kappadex.schema.errors import Refused

LEASE_SECONDS = 10.0

_HOLDER = sa.select(leases.c.holder).where(leases.c.slot == sa.bindparam("slot"))


class Fenced(Refused):
    """Another process has taken the lease."""


@dataclass(frozen=True)
class Lease:
    share: Share = field(default_factory=Share)
    holder: str = field(default_factory=lambda: secrets.token_hex(8))

    def take(self, connection: Connection, *, force: bool = False) -> bool:
        """Wait for none: False while this slot, or any slot of another process count, is held."""
        rivals = (leases.c.slot == self.share.slot) | (leases.c.slots != self.share.slots)
        held = sa.exists().where(
            rivals, leases.c.holder != self.holder, leases.c.expires_at > _now(connection)
        )
        if not force and connection.scalar(sa.select(held)):
            return False
        connection.execute(leases.delete().where(rivals))
        put(connection, leases, [(*self.share, self.holder, _now(connection) + LEASE_SECONDS)])
        return True

    def check(self, connection: Connection) -> None:
        if connection.scalar(_HOLDER, {"slot": self.share.slot}) != self.holder:
            raise Fenced("Another process has taken over indexing.")

    def renew(self, connection: Connection) -> None:
        self.check(connection)
        self.take(connection, force=True)

    def release(self, connection: Connection) -> None:
        connection.execute(leases.delete().where(leases.c.holder == self.holder))


def indexing(connection: Connection) -> bool:
    """Whether some process runs the flows."""
    return bool(connection.scalar(sa.select(sa.exists().where(leases.c.expires_at > _now(connection)))))


def _now(connection: Connection) -> float:
    """The database's clock, which all hosts share."""
    if connection.dialect.name == "sqlite":
        return float(connection.exec_driver_sql("SELECT (julianday('now') - 2440587.5) * 86400").scalar_one())
    return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())
