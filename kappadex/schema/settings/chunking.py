"""[extractor] and [chunker]."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from kappadex.schema.plugins import PluginName
from kappadex.schema.validation import Model

MediaType = Annotated[str, Field(pattern=r"^[a-z0-9.+_-]+/[a-z0-9.+_-]+$")]


class ExtractorSettings(Model):
    timeout_seconds: float = Field(
        120, gt=0, le=86_400, description="A parser that takes longer parks its document."
    )
    memory_mib: int = Field(2048, ge=256, description="A parser that needs more parks its document.")
    plugins: dict[MediaType, PluginName] = Field(
        default_factory=dict, description="Your own extractors, as `module:object` by media type."
    )


class ChunkerSettings(Model):
    type: Literal["structure"] | PluginName = Field("structure", description="structure or module:object.")
    max_tokens: int | None = Field(None, ge=16, description="Default: the model's window.")
    overlap_tokens: int = Field(0, ge=0, description="Tokens that a chunk repeats from the one before.")
    options: dict[str, JsonValue] = Field(
        default_factory=dict, description="Keyword arguments for your own chunker."
    )
