"""[embedder]."""

import os
from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, ValidationInfo, field_validator, model_validator

from kappadex.schema.settings.paths import anchor
from kappadex.schema.validation import Model

FILE_TYPES = ("onnx", "sentence-transformers")
"""The types that load their model from the hub or a folder."""
OPENAI_URL = "https://api.openai.com/v1"


class EmbedderSettings(Model):
    type: str = Field(
        "onnx",
        pattern=r"^(onnx|openai|sentence-transformers|hash|[\w.]+:[\w.]+)$",
        description="onnx, openai, sentence-transformers, hash or module:object.",
    )
    model: str | None = Field(
        None,
        min_length=1,
        description="A hub name, a folder or the endpoint's model. Default: chosen by language.",
    )
    revision: str | None = Field(
        None, min_length=1, description="A hub model's branch, tag or commit. Default: the cached main."
    )
    precision: Literal["int8", "fp32"] = Field("int8", description="onnx: fp32 is exact, int8 is faster.")
    window_tokens: int | None = Field(
        None, ge=16, description="The most tokens in one text. Default: the model's own; 512 for openai."
    )
    pooling: Literal["mean", "cls", "max", "lasttoken"] | None = Field(
        None, description="onnx: how token vectors become one. Default: the model's own, or mean."
    )
    query_prefix: str | None = Field(None, description="Put before each query. Default: the model's own.")
    passage_prefix: str | None = Field(None, description="Put before each chunk. Default: the model's own.")
    threads: int | None = Field(None, ge=1, description="onnx: chunks at a time. Default: the usable cores.")
    url: str | None = Field(None, description="openai: the address before /embeddings. Default: OpenAI's.")
    api_key_env: str | None = Field(
        None,
        pattern=r"^[A-Za-z_][A-Za-z0-9_]*$",
        description="openai: the environment variable that holds the key. "
        "Default: OPENAI_API_KEY for OpenAI's own url, otherwise KAPPADEX_EMBEDDER_KEY.",
    )
    batch_texts: int = Field(32, ge=1, description="openai, sentence-transformers: the most texts a batch.")
    batch_tokens: int = Field(16_384, ge=1, description="openai: the most estimated tokens a request.")
    concurrency: int = Field(4, ge=1, le=64, description="openai: requests for chunks at a time.")
    requests_per_minute: int | None = Field(None, ge=1, description="openai: a rate limit. Default: none.")
    tokens_per_minute: int | None = Field(None, ge=1, description="openai: a rate limit. Default: none.")
    timeout_seconds: float = Field(60, gt=0, description="openai: how long a request for chunks may take.")
    options: dict[str, JsonValue] = Field(
        default_factory=dict,
        description="Arguments of a plug-in, or more request fields for openai. Stored, so never a secret.",
    )

    @field_validator("model")
    @classmethod
    def _anchor_folder(cls, model: str | None, info: ValidationInfo) -> str | None:
        """A folder becomes absolute, which is what tells it from a hub name."""
        if model is None or info.data.get("type") not in FILE_TYPES:
            return model
        folder = anchor(Path(model), info)
        return os.path.normpath(folder) if model[0] in "./~" or os.path.isdir(folder) else model

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be an http:// or https:// address")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("is stored, so it may hold no user, password or query; see api_key_env")
        return url.rstrip("/").removesuffix("/embeddings")

    @model_validator(mode="after")
    def _check_type(self) -> Self:
        if self.type == "openai" and self.model is None:
            raise ValueError('type = "openai" needs a model')
        if self.type != "openai" and self.url is not None:
            raise ValueError('url needs type = "openai"')
        return self

    @property
    def endpoint(self) -> str | None:
        return (self.url or OPENAI_URL) if self.type == "openai" else None

    @property
    def key_variable(self) -> str:
        """OpenAI's key is often set for other programs, and must not go to another server unasked."""
        own = self.endpoint == OPENAI_URL
        return self.api_key_env or ("OPENAI_API_KEY" if own else "KAPPADEX_EMBEDDER_KEY")
