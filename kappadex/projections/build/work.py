"""What travels through the build flow."""

from dataclasses import dataclass, field
from typing import NamedTuple

from kappadex.projections.catalog.due import Due, Lane
from kappadex.projections.catalog.generations import Generation
from kappadex.schema.specs import Spec

USUAL_PIECES = 384


class Piece(NamedTuple):
    """A chunk, as the catalog will keep it."""

    chunk_id: str
    digest: bytes
    start: int
    end: int
    place: bytes
    text: bytes
    tokens: int


@dataclass
class Plan:
    """One version of one document, on its way to publication."""

    due: Due
    tenant: str
    source: str
    entity_id: str
    content: str | None
    """None if nothing is left to build."""
    title: bytes = b"null"
    metadata: bytes = b"{}"
    pieces: list[Piece] = field(default_factory=list)
    unwritten: list[Piece] = field(default_factory=list)
    """The pieces that the published version does not share."""
    unembedded: list[Piece] = field(default_factory=list)
    failure: str | None = None
    lane: Lane | None = None
    """Where it has to wait instead of being published now."""

    @property
    def key(self) -> str:
        return self.due.key

    @property
    def sound(self) -> bool:
        return self.content is not None and self.failure is None and self.lane is None


@dataclass(eq=False)
class Batch:
    generation: Generation
    spec: Spec
    due: list[Due]
    room: int
    """About how many pieces it takes."""
    kind: str
    """fresh, bulk or slow. Each has its own share of the flow."""
    may_embed: bool
    started_at: float
    plans: list[Plan] = field(default_factory=list)
    writing: bool = False
    error: Exception | None = None
    """Why the batch as a whole failed. Its entities stay due."""

    @property
    def large(self) -> bool:
        """Whether a fresh write would wait long behind its preparing."""
        return self.kind == "slow" or self.room > USUAL_PIECES

    @property
    def sound(self) -> list[Plan]:
        return [plan for plan in self.plans if plan.sound]
