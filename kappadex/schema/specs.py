"""A spec: everything that shapes a generation's chunks and vectors. It is frozen, and holds no secret."""

import hashlib
from typing import Literal

from pydantic import Field, JsonValue

from kappadex.schema.formats import FORMAT
from kappadex.schema.validation import Model


class ExtractorSpec(Model):
    version: int
    libraries: dict[str, str] = Field(default_factory=dict)
    """The version of each library that shapes the text."""
    plugins: dict[str, str] = Field(default_factory=dict)
    """`module:object` by media type."""


class ChunkerSpec(Model):
    type: str
    version: int
    max_tokens: int
    """Counts the model's special tokens and passage prefix too."""
    overlap_tokens: int
    options: dict[str, JsonValue] = Field(default_factory=dict)


class EmbedderSpec(Model):
    type: str
    model: str
    revision: str | None = None
    precision: Literal["int8", "fp32"] | None = None
    dimension: int
    metric: Literal["cosine"] = "cosine"
    window_tokens: int
    pooling: str | None = None
    query_prefix: str = ""
    passage_prefix: str = ""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    url: str | None = None
    automatic: bool = False
    """Whether kappadex chose the model."""
    probe: tuple[float, ...] | None = None
    """A remote model's vector for a fixed text, to notice a change behind its name."""

    @property
    def fingerprint(self) -> str:
        """Equal fingerprints give equal vectors for equal passages."""
        shaping = self.model_dump_json(exclude={"url", "automatic", "probe", "query_prefix"})
        return hashlib.sha256(shaping.encode()).hexdigest()[:16]


class Spec(Model):
    format: int = FORMAT
    extractor: ExtractorSpec
    chunker: ChunkerSpec
    embedder: EmbedderSpec
