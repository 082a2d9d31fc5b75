"""What the holders of summaries and cached answers ask, and are told."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from kappadex.schema import limits
from kappadex.schema.answers import AsCaller
from kappadex.schema.entities import EntityId, Name, SourceName
from kappadex.schema.requests import Limit
from kappadex.schema.specs import Spec
from kappadex.schema.validation import Model, Report


class ReadFeed(AsCaller):
    cursor: Name | None = Field(None, description="From the last page. Without one, the feed starts now.")
    limit: Limit = 1000
    wait_seconds: float = Field(0, ge=0, le=limits.WAIT_SECONDS, description="How long to wait for a notice.")


class Notice(Report):
    """Drop what was derived from the document or, if the notice names none, everything."""

    kind: Literal["publish", "delete", "readers", "erase", "switch", "reset"]
    at: datetime
    tenant: str | None = None
    source: str | None = None
    entity_id: str | None = None
    revision: str | None = Field(None, description="The one that was published.")


class FeedPage(Report):
    notices: list[Notice]
    cursor: str = Field(description="Save it after acting on the notices.")
    more: bool = Field(description="Whether the next page can be read at once.")


class Citation(Model):
    source: SourceName
    entity_id: EntityId
    revision: Name


class CheckCitations(AsCaller):
    citations: list[Citation] = Field(max_length=limits.BATCH_CHANGES)


class Citations(Report):
    current: bool = Field(description="Whether all of them are.")
    states: list[Literal["current", "changed", "gone"]] = Field(description="In the order of the request.")


class ListQueries(Model):
    before: int | None = Field(None, ge=0, le=limits.VERSION, description="A query's number, for paging.")
    limit: int = Field(100, ge=1, le=limits.K)


class LoggedHit(Report):
    source: str
    entity_id: str
    revision: str
    chunk_id: str
    score: float


class LoggedQuery(Report):
    number: int
    at: datetime
    key: str = Field(description="The key's name.")
    tenant: str
    principals: list[str]
    generation: int
    spec: Spec | None
    hits: list[LoggedHit]


class Queries(Report):
    queries: list[LoggedQuery] = Field(description="Newest first.")
