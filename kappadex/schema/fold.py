"""The fold: what an entity's events add up to, whatever their order.

A rank orders the events of one entity. It is the producer's version, then a count of the unversioned events
since, as fixed-width hex, so that Python and SQL compare ranks as plain strings. "" is below every rank.
A content is an upsert's rank followed by its payload hash, which settles two payloads at one version.
"""

from functools import lru_cache
from typing import NamedTuple

from kappadex.schema.entities import EVERYONE, Readers
from kappadex.schema.events import Event

_VERSION_DIGITS = 16
RANK_DIGITS = 26
_BEFORE_ANY = "0" * RANK_DIGITS


class Fold(NamedTuple):
    """Four registers, each the highest of its kind."""

    content: str = ""
    delete_floor: str = ""
    erase_floor: str = ""
    readers_rank: str = ""
    readers: Readers | None = None

    def allows(self, content: str) -> bool:
        """Whether `content` is above both floors."""
        rank = content[:RANK_DIGITS]
        return rank > self.delete_floor and rank > self.erase_floor

    def erased(self, content: str) -> bool:
        return rank_of(content) <= self.erase_floor


def place(state: Fold, event: Event) -> str:
    """The event's rank. Without a version: above all that the entity has had, below the next version."""
    if event.version is not None:
        return rank_for(event.version)
    top = max(_BEFORE_ANY, rank_of(state.content), state.delete_floor, state.erase_floor, state.readers_rank)
    return f"{int(top, 16) + 1:026x}"


def fold(state: Fold, event: Event, rank: str) -> Fold:
    """Commutative and idempotent over (event, rank) pairs."""
    content, delete_floor, erase_floor, readers_rank, readers = state
    if event.payload_ref is not None:
        if (upserted := rank + event.payload_ref) > content:
            content = upserted
    elif event.op == "delete":
        delete_floor = max(delete_floor, rank)
    elif event.op == "erase":
        erase_floor = max(erase_floor, rank)
    if event.acl is not None and rank >= readers_rank:
        readers = intersect(readers, event.acl) if rank == readers_rank else event.acl
        readers_rank = rank
    return tuple.__new__(Fold, (content, delete_floor, erase_floor, readers_rank, readers))  # skips a call


def conflicts(state: Fold, event: Event, rank: str) -> bool:
    """Whether the event disagrees with what the entity already has at the same version."""
    if event.acl is not None and rank == state.readers_rank and event.acl != state.readers:
        return True
    if event.payload_ref is None:
        return event.op != "acl" and rank == rank_of(state.content)
    if rank == rank_of(state.content):
        return event.payload_ref != payload_ref_of(state.content)
    return rank in (state.delete_floor, state.erase_floor)


def intersect(first: Readers | None, second: Readers) -> Readers:
    if first is None or EVERYONE in first:
        return second
    return first if EVERYONE in second else tuple(sorted({*first} & {*second}))


@lru_cache(4096)
def rank_for(version: int) -> str:
    return f"{version + 1:016x}0000000000"


def rank_of(content: str) -> str:
    return content[:RANK_DIGITS]


def payload_ref_of(content: str) -> str:
    return content[RANK_DIGITS:]


def version_of(rank: str) -> int:
    """The producer's version or, for an entity that has had none, the running count."""
    version, count = _split(rank)
    return version if version >= 0 else count


def revision_of(rank: str) -> str:
    """The version as `history` shows it: `7+2` is the second unversioned change after version 7."""
    version, count = _split(rank)
    return f"{version}+{count}" if version >= 0 and count else str(version_of(rank))


def _split(rank: str) -> tuple[int, int]:
    return int(rank[:_VERSION_DIGITS], 16) - 1, int(rank[_VERSION_DIGITS:RANK_DIGITS], 16)
