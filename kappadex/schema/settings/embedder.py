"""[embedder]."""

from typing import Literal

from pydantic import Field

from kappadex.schema.validation import Model


class EmbedderSettings(Model):
    type: str = Field("onnx", description="onnx, openai, sentence-transformers, hash or module:object.")
    model: str | None = Field(None, description="A hub name or a folder. Default: chosen by language.")
    precision: Literal["int8", "fp32"] = "int8"
