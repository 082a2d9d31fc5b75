"""What kappadex knows of models whose files do not say it."""

import re

from kappadex.schema.errors import BadInput
from kappadex.schema.settings.embedder import EmbedderSettings

SCHEME_VERSION = 3
"""Rises with any change to how int8 files are made, since that changes their vectors."""

USE_TORCH = 'Choose another model, or set type = "sentence-transformers" under [embedder].'

_E5 = re.compile(r"(^|[/-])e5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
_BGE = re.compile(r"(^|/)bge-(small|base|large)-(en|zh)", re.IGNORECASE)
_BGE_QUERY = {
    "en": "Represent this sentence for searching relevant passages: ",
    "zh": "为这个句子生成表示以用于检索相关文章：",
}
_WINDOWS = {
    "all-MiniLM-L6-v2": 256,
    "all-MiniLM-L12-v2": 128,
    "all-mpnet-base-v2": 384,
    "paraphrase-multilingual-MiniLM-L12-v2": 128,
}


def known_window(model: str) -> int | None:
    return _WINDOWS.get(model.rpartition("/")[2])


def known_pooling(model: str) -> str:
    return "cls" if re.search(r"(^|/)(bge|snowflake-arctic-embed)-[^/]*$", model) else "mean"


def prefixes(settings: EmbedderSettings, prompts: dict[str, str] | None = None) -> tuple[str, str]:
    """For queries and for passages: from the settings, else the model's prompts, else its family's."""
    model, prompts = settings.model or "", prompts or {}
    query = prompts.get("query", "")
    passage = prompts.get("document") or prompts.get("passage") or prompts.get("corpus", "")
    if not (query or passage):
        if _E5.search(model):
            query, passage = "query: ", "passage: "
        elif bge := _BGE.search(model):
            query = _BGE_QUERY[bge[3].lower()]
    return (
        query if settings.query_prefix is None else settings.query_prefix,
        passage if settings.passage_prefix is None else settings.passage_prefix,
    )


def choose_window(settings: EmbedderSettings, own: int, most: int | None = None) -> int:
    if most and (settings.window_tokens or 0) > most:
        raise BadInput(f"embedder.window_tokens: the model {settings.model} takes at most {most} tokens.")
    return settings.window_tokens or own
