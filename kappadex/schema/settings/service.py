"""[index], [freshness] and [api]."""

from pydantic import Field

from kappadex.schema.validation import Model


class IndexSettings(Model):
    coalesce_seconds: float = Field(
        0.025, ge=0, description="Upserts that follow this closely commit together."
    )
    grace_seconds: float = Field(5, gt=0, description="How long replaced rows stay for searches under way.")
    backlog_documents: int = Field(10_000, ge=0, description="Past this backlog, low priority sources pause.")
    keep_generations: int = Field(2, ge=1, description="The live generation and those that served before it.")
    compact_dead_share: float = Field(0.5, gt=0, le=1, description="The dead share that starts a compaction.")
    cache_days: float = Field(30, ge=0, description="How long a vector that nothing uses stays cached.")
    mirror_seconds: float = Field(10, gt=0, description="How often `run` copies the log to the store.")
    patience_seconds: float = Field(
        30, gt=0, description="How long a command waits out an outage. `run` waits for ever."
    )
    verify_hours: float = Field(24, gt=0, description="How often `run` verifies and repairs the index.")


class FreshnessSettings(Model):
    edit_seconds: float = Field(300, gt=0, description="The objective from an edit to its being searchable.")
    delete_seconds: float = Field(10, gt=0, description="The objective for deletes and revocations.")


class ApiSettings(Model):
    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8420, ge=0, le=65535, description="0 takes any free port.")
