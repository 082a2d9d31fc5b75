"""What the operations answer with. `--json` prints the same as the API."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field

from kappadex.schema.specs import Spec
from kappadex.schema.validation import Report


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(min(max(timestamp, -62e9), 253e9), UTC)


class Done(Report):
    message: str


class Written(Report):
    token: str = Field(description="Give it to a search as `after`.")
    changes: int


class Named(Report):
    tenant: str
    source: str
    entity_id: str


class Problem(Report):
    part: str
    cause: str
    since: datetime | None = None


class SourceStatus(Report):
    name: str
    type: str | None
    error: str | None = None
    paused: bool = False
    problems: dict[str, str] = Field(default_factory=dict, description="Causes by item; the first hundred.")
    problem_count: int = 0
    skipped: dict[str, int] = Field(default_factory=dict, description="Counts by file type.")


class GenerationStatus(Report):
    generation: int
    state: str
    following: bool
    documents: int
    chunks: int
    pending: int
    failed: int
    lag_events: int
    dead_share: float
    created_at: datetime
    served_until: datetime | None
    spec: Spec | None
    collection: str | None = Field(
        None, description="In lists: its name on the Chroma server or, embedded, its folder under `chroma`."
    )
    error: str | None


class Generations(Report):
    generations: list[GenerationStatus]


class Check(Report):
    at: datetime
    passed: bool
    passed_at: datetime | None
    overdue: bool = False


class Status(Report):
    generation: int
    documents: int
    chunks: int
    lag_events: int
    pending: int
    failed: int
    log_position: dict[str, int]
    accepted_position: dict[str, int]
    published_position: dict[str, int]
    indexing: bool = Field(description="Whether a process is running the flows.")
    documents_per_second: float | None
    oldest_pending_seconds: float
    oldest_unaccepted_seconds: float
    mirror_lag_events: int
    dead_share: float
    erasures_pending: int
    model: str | None
    rebuild_needed: list[str] = Field(description="How the configuration differs from the live spec.")
    problems: list[Problem]
    sources: list[SourceStatus]
    generations: list[GenerationStatus]
    last_verify: Check | None
    last_drill: Check | None
    breaches: list[str] = Field(description="The freshness objectives that are not met.")

    def lacks(self, part: str) -> bool:
        return any(problem.part == part for problem in self.problems)


class Point(Report):
    """A moment of the dashboard's curves. Percentiles and calls cover the time since the point before."""

    at: float
    lag_events: int | None
    pending: int
    oldest_wait_seconds: float
    edit_seconds: float | None = Field(description="The 95th percentile of freshness.")
    delete_seconds: float | None = Field(description="The same, for deletes and revocations.")
    calls_per_second: dict[str, float] = Field(description="To the embedder, by outcome.")


class Curves(Report):
    points: list[Point]
    edit_seconds: float = Field(description="The objective.")
    delete_seconds: float = Field(description="The objective.")


class Exported(Named):
    version: int
    acl: list[str] | None
    metadata: dict[str, Any]
    chunks: list[str]


class ChunkView(Report):
    chunk_id: str
    text: str
    start: int
    end: int
    headings: list[str]
    page: int | None


class DocumentView(Named):
    state: Literal["published", "accepted", "failed"]
    version: int = Field(description="The newest accepted version.")
    published_version: int | None = Field(None, description="The version that searches show this caller.")
    reason: str | None = None
    attempts: int = 0
    acl: list[str] | None = Field(None, description="Shown to admin keys only.")
    title: str | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    chunks: list[ChunkView] = Field(default_factory=list)


class HistoryEntry(Report):
    version: int
    revision: str
    op: str
    outcome: str
    failure: str | None = None
    acl: list[str] | None = Field(None, description="Shown to admin keys only.")
    occurred_at: datetime
    logged_at: datetime
    actor: str | None
    reason: str | None
    position: str


class History(Named):
    events: list[HistoryEntry] = Field(description="Highest version first.")


class FailedDocument(Named):
    version: int
    reason: str
    attempts: int
    at: datetime


class FailedEvent(Report):
    position: str
    reason: str
    at: datetime


class Failures(Report):
    documents: list[FailedDocument]
    events: list[FailedEvent]
    total: int


class Difference(Report):
    kind: str
    detail: str


class Findings(Report):
    passed: bool = True
    counts: dict[str, int] = Field(default_factory=dict, description="Differences by kind.")
    differences: list[Difference] = Field(default_factory=list, description="The first hundred of each kind.")

    def add(self, kind: str, detail: str) -> None:
        self.passed = False
        self.counts[kind] = self.counts.get(kind, 0) + 1
        if self.counts[kind] <= 100:
            self.differences.append(Difference(kind=kind, detail=detail))


class Verification(Findings):
    generation: int
    documents: int = 0
    chunks: int = 0
    sampled: int = Field(0, description="Chunks that were searched for by their own vector.")
    unfound: int = 0
    repaired: dict[str, int] = Field(default_factory=dict, description="Differences that a repair removed.")


class Drill(Findings):
    generation: int
    started_at: datetime
    position: dict[str, int] = Field(default_factory=dict)
    events: int = 0
    documents: int = 0
    chunks: int = 0
    still_building: int = Field(
        0, description="Documents written during the drill: only their folds compare."
    )
    vectors_sampled: int = 0
    seconds: float = 0
    events_per_second: float = 0
    cold_rebuild_seconds: float = 0
    notes: list[str] = Field(default_factory=list)
    files: list[str] = Field(default_factory=list)


class Estimate(Report):
    spec: Spec
    documents: int = 0
    chunks: int = 0
    cache_hits: int = 0
    chunks_to_embed: int = 0
    tokens_to_embed: int = 0
    failed: int = 0
    estimated_seconds: float = 0


class Rebuilt(Report):
    generation: GenerationStatus
    position: dict[str, int]
    switched: bool
    seconds: float


class Erased(Report):
    entities: list[Named]
    remains: list[str]


class Score(Report):
    generation: int
    spec: Spec | None
    recall: float
    mrr: float


class Evaluation(Report):
    k: int
    queries: int
    scores: list[Score]
