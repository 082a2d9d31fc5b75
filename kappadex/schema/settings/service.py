"""[index], [freshness] and [api]."""

import re

from pydantic import Field, field_validator

from kappadex.schema.validation import Model

_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9A-Fa-f:.]+\]):(?P<port>[1-9]\d{0,4})")


class IndexSettings(Model):
    processes: list[str] = Field(
        default_factory=list,
        description="For several indexing processes: the HOST:PORT at which each listens for the others."
        " Whoever can reach these ports can run code in kappadex.",
    )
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

    @field_validator("processes")
    @classmethod
    def _check_processes(cls, addresses: list[str]) -> list[str]:
        for address in addresses:
            if not (match := _ADDRESS.fullmatch(address)) or int(match["port"]) > 65535:
                raise ValueError("each must be HOST:PORT")
            if not match["host"].strip("0.[:]"):
                raise ValueError("each must name one host, not every interface")
        if len(set(addresses)) < len(addresses):
            raise ValueError("each process needs an address of its own")
        return addresses


class FreshnessSettings(Model):
    edit_seconds: float = Field(300, gt=0, description="The objective from an edit to its being searchable.")
    delete_seconds: float = Field(10, gt=0, description="The objective for deletes and revocations.")


class ApiSettings(Model):
    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8420, ge=0, le=65535, description="0 takes any free port.")
