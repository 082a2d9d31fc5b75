"""A search and its answer."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, Field

from kappadex.schema import limits
from kappadex.schema.entities import DEFAULT_TENANT, EVERYONE, Name, Readers
from kappadex.schema.filters import parse_filter
from kappadex.schema.validation import Model, Report

GenerationNumber = Annotated[int, Field(ge=1, lt=2**31)]


class Caller(NamedTuple):
    """Who is reading."""

    tenant: str = DEFAULT_TENANT
    principals: frozenset[str] = frozenset()
    reads_all: bool = False
    """An operator, for whom reader lists do not count. Never set for a search's hits."""

    def among(self, readers: Readers) -> bool:
        return self.reads_all or EVERYONE in readers or not self.principals.isdisjoint(readers)


def _check_filter(where: dict[str, Any]) -> dict[str, Any]:
    parse_filter(where)
    return where


class AsCaller(Model):
    tenant: Name | None = Field(None, description="Default: the key's tenant.")
    principals: list[Name] | None = Field(
        None, max_length=limits.READERS, description="Default: the key's principals."
    )


class Wait(AsCaller):
    after: str = Field(max_length=limits.TOKEN_CHARACTERS, description="A write's token.")
    wait_seconds: float = Field(limits.WAIT_SECONDS, ge=0, le=limits.WAIT_SECONDS)


class Search(AsCaller):
    query: str = Field(min_length=1, max_length=limits.QUERY_CHARACTERS)
    k: int = Field(10, ge=1, le=limits.K)
    where: Annotated[dict[str, Any], AfterValidator(_check_filter)] | None = None
    one_per_document: bool = False
    after: str | None = Field(None, max_length=limits.TOKEN_CHARACTERS, description="A write's token.")
    wait_seconds: float = Field(5, ge=0, le=limits.WAIT_SECONDS, description="How long to wait for `after`.")
    generation: GenerationNumber | None = Field(None, description="Default: the live one.")


class Hit(Report):
    source: str
    entity_id: str
    version: int
    revision: str = Field(description="The version as `history` shows it, which no other write shares.")
    chunk_id: str
    text: str
    start: int
    end: int
    score: float
    metadata: dict[str, Any]
    title: str | None = None
    headings: list[str] = Field(default_factory=list)
    page: int | None = None


class Write(Report):
    """A write that a search waited for and does not show. One that is only `logged` has no name yet."""

    state: Literal["logged", "accepted", "failed", "stale"]
    source: str | None = None
    entity_id: str | None = None
    version: int | None = None
    reason: str | None = None
    estimate_seconds: float | None = None


class Writes(Report):
    pending: list[Write] = Field(default_factory=list)
    failed: list[Write] = Field(default_factory=list)
    stale: list[Write] = Field(default_factory=list, description="Below a version that was there first.")


class Live(Report):
    """What a business system said just now. It is not from the index."""

    route: str
    data: Any = None
    error: str | None = None


class Answer(Writes):
    hits: list[Hit]
    live: list[Live] = Field(default_factory=list)
    generation: int
    published_position: dict[str, int]


class Reconciled(Report):
    missing: list[str] = Field(default_factory=list, description="Send these.")
    behind: list[str] = Field(default_factory=list, description="The index has a lower version. Send these.")
    deleted: list[str] = Field(default_factory=list, description="Only a higher version brings these back.")
    extra: list[str] = Field(default_factory=list, description="Indexed, and not on the list.")
    token: str | None = Field(None, description="Of the deletes, if extras were deleted.")
