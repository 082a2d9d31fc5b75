"""[extractor] and [chunker]."""

from pydantic import Field

from kappadex.schema.validation import Model


class ExtractorSettings(Model):
    timeout_seconds: float = Field(120, gt=0, description="A parser that takes longer parks its document.")


class ChunkerSettings(Model):
    max_tokens: int | None = Field(None, ge=16, description="Default: the model's window.")
    overlap_tokens: int = Field(0, ge=0, description="Tokens that a chunk repeats from the one before.")
