"""The generations, and how far each has read the log."""

import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import Connection

from kappadex.projections.catalog.facts import get_fact, set_fact
from kappadex.projections.catalog.statements import put, remove
from kappadex.projections.catalog.tables import Tables, generations, positions, tables_of
from kappadex.schema.errors import NotFound
from kappadex.schema.positions import Offsets, Stream
from kappadex.schema.specs import Spec
from kappadex.schema.validation import Model

State = Literal["live", "building", "kept", "frozen", "scratch"]


class Record(Model):
    """What changes seldom about a generation."""

    state: State
    created_at: float
    spec: Spec | None = None
    """None until the first documents choose the model."""
    following: bool = True
    """Whether the flows work on it."""
    target: dict[str, int] = {}  # noqa: RUF012
    """It builds nothing until it has accepted this much, so a replay embeds only what survives."""
    until: dict[str, int] | None = None
    """Where a generation that looks back stops."""
    switch: bool = False
    """Whether it goes live once built."""
    held_until: float = 0
    """A switch stops its publishing until then."""
    served_until: float | None = None
    collection: str | None = None
    """None while it has no sound one."""
    next_collection: str | None = None
    """The one being filled."""
    collections: int = 0
    error: str | None = None
    """Why its replay cannot go on."""


@dataclass(frozen=True)
class Generation:
    number: int
    documents: int
    chunks: int
    dead: int
    """Vectors that were removed from the collection, which never reclaims them."""
    next_row: int
    record: Record

    @property
    def tables(self) -> Tables:
        return tables_of(self.number)

    @property
    def live(self) -> bool:
        return self.record.state == "live"

    @property
    def dead_share(self) -> float:
        return self.dead / max(1, self.dead + self.chunks)


_ALL = sa.select(generations).order_by(generations.c.number)
_ACCEPTED = sa.select(positions.c.epoch, positions.c.partition, positions.c.offset).where(
    positions.c.generation == sa.bindparam("number")
)
_TALLY = (
    generations.update()
    .where(generations.c.number == sa.bindparam("generation"))
    .values({name: generations.c[name] + sa.bindparam(f"more_{name}") for name in generations.c.keys()[1:5]})
)


def list_generations(connection: Connection) -> dict[int, Generation]:
    return {
        number: Generation(number, documents, chunks, dead, next_row, _record(record))
        for number, documents, chunks, dead, next_row, record in connection.execute(_ALL).all()
    }


def live_of(known: dict[int, Generation]) -> Generation:
    return next(generation for generation in known.values() if generation.live)


def get_generation(connection: Connection, number: int | None = None) -> Generation:
    """The live one by default."""
    known = list_generations(connection)
    if number is None:
        return live_of(known)
    if number not in known:
        raise NotFound(f"There is no generation {number}.", hint="See: kappadex generations list")
    return known[number]


def add_generation(connection: Connection, state: State, **fields: Any) -> Generation:
    """A number is never used twice."""
    number = (get_fact(connection, "last_generation") or 0) + 1
    set_fact(connection, "last_generation", number)
    record = Record(state=state, created_at=time.time(), **fields)
    put(connection, generations, [(number, 0, 0, 0, 1, record.model_dump_json().encode())])
    tables_of(number).metadata.create_all(connection, checkfirst=False)
    return get_generation(connection, number)


def change_generation(connection: Connection, number: int, **fields: Any) -> None:
    record = get_generation(connection, number).record.model_copy(update=fields)
    update = generations.update().where(generations.c.number == number)
    connection.execute(update.values(record=record.model_dump_json().encode()))


def remove_generation(connection: Connection, number: int) -> None:
    tables_of(number).metadata.drop_all(connection, checkfirst=False)
    remove(connection, generations.c.number, [number])
    remove(connection, positions.c.generation, [number])


def tally(
    connection: Connection,
    number: int,
    *,
    documents: int = 0,
    chunks: int = 0,
    dead: int = 0,
    next_row: int = 0,
) -> None:
    """Add to the generation's counters."""
    more = {"more_documents": documents, "more_chunks": chunks, "more_dead": dead, "more_next_row": next_row}
    if any(more.values()):
        connection.execute(_TALLY, {"generation": number, **more})


def accepted_offsets(connection: Connection, number: int) -> dict[Stream, int]:
    return {Stream(*row[:2]): row[2] for row in connection.execute(_ACCEPTED, {"number": number}).all()}


def set_accepted(connection: Connection, number: int, offsets: Offsets) -> None:
    put(connection, positions, [(number, *stream, offset) for stream, offset in offsets.items()])


def published_offsets(connection: Connection, number: int) -> dict[Stream, int]:
    """Every event before these is published, replaced or parked."""
    return {Stream(*row[:2]): row[2] for row in connection.execute(_published(number)).all()}


@lru_cache(64)
def _published(number: int) -> sa.Select[Any, Any, Any]:
    due = tables_of(number).due
    oldest = sa.select(sa.func.min(due.c.offset)).where(
        due.c.epoch == positions.c.epoch, due.c.partition == positions.c.partition
    )
    offset = sa.func.coalesce(oldest.scalar_subquery(), positions.c.offset)
    return sa.select(positions.c.epoch, positions.c.partition, offset).where(positions.c.generation == number)


@lru_cache(64)
def _record(encoded: bytes) -> Record:
    return Record.model_validate_json(encoded)
