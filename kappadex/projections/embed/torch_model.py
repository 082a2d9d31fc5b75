"""`sentence-transformers`: any text transformer of that library, on a GPU if there is one."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import tokenizers
from numpy.typing import ArrayLike

from kappadex.projections.embed.defaults import choose_window, prefixes
from kappadex.projections.embed.embedder import Embedder
from kappadex.projections.embed.local import LocalEmbedder
from kappadex.projections.embed.model_files import (
    cached_commit,
    check_folder,
    fetch,
    folder_revision,
    is_folder,
)
from kappadex.projections.embed.vocabulary import open_tokenizer
from kappadex.schema.errors import BadInput, Outage
from kappadex.schema.settings.embedder import EmbedderSettings
from kappadex.schema.specs import EmbedderSpec


def resolve(settings: EmbedderSettings) -> EmbedderSpec:
    name, branch = str(settings.model), settings.revision or "main"
    loader = _loader()
    if is_folder(name):
        revision = folder_revision(name)
    else:
        revision = cached_commit(name, branch) or fetch(name, branch, ["*config.json"]).name
    model = _load(loader, name, revision)
    if not hasattr(getattr(model, "tokenizer", None), "backend_tokenizer"):
        raise BadInput(f"The model {name} is not a text transformer.", hint="Load it from your own embedder.")
    query_prefix, passage_prefix = prefixes(
        settings, {key: text for key, text in model.prompts.items() if text}
    )
    most = getattr(getattr(model.transformers_model, "config", None), "max_position_embeddings", None)
    return EmbedderSpec(
        type="sentence-transformers",
        model=name,
        revision=revision,
        dimension=len(model.encode("A test.", show_progress_bar=False)),
        window_tokens=choose_window(settings, int(min(model.max_seq_length or 512, 32_768)), most),
        query_prefix=query_prefix,
        passage_prefix=passage_prefix,
    )


def load(spec: EmbedderSpec, settings: EmbedderSettings) -> Embedder:
    if is_folder(spec.model):
        check_folder(spec.model, spec.revision)
    model = _load(_loader(), spec.model, str(spec.revision))
    model.max_seq_length = spec.window_tokens
    # A copy, since the library switches its own tokenizer's padding and truncation on.
    vocabulary = tokenizers.Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
    tokenizer = open_tokenizer(vocabulary, spec.passage_prefix)

    def encode(texts: Sequence[str], prefix: str) -> ArrayLike:
        try:
            # As a prompt, which some models leave out of their pooling.
            vectors: ArrayLike = model.encode(
                [text.removeprefix(prefix) for text in texts],
                prompt=prefix,
                batch_size=settings.batch_texts,
                show_progress_bar=False,
            )
        except RuntimeError as error:
            raise Outage(
                f"The model {spec.model} raised {type(error).__name__}.",
                hint="If memory ran out, lower `batch_texts` under [embedder].",
            ) from error
        return vectors

    encode(["A test."], "")  # the first call sets the tokenizer up, which is not safe for several threads
    passages = threading.Lock()

    def encode_passages(texts: Sequence[str]) -> ArrayLike:
        with passages:  # one batch fills the device
            return encode(texts, spec.passage_prefix)

    return LocalEmbedder(spec, tokenizer, encode_passages, lambda texts: encode(texts, spec.query_prefix))


def _loader() -> Any:
    try:
        return import_module("sentence_transformers").SentenceTransformer
    except ImportError as error:
        raise BadInput(
            "sentence-transformers is not installed.", hint="Install kappadex[sentence-transformers]."
        ) from error


def _load(loader: Any, name: str, revision: str) -> Any:
    pinned = {} if is_folder(name) else {"revision": revision}
    if pinned and cached_commit(name, revision):
        with suppress(Exception):  # a model that is partly cached fails in many ways
            return loader(name, local_files_only=True, **pinned)
    try:
        return loader(name, **pinned)
    except Exception as error:
        kind = Outage if pinned and isinstance(error, OSError) else BadInput
        raise kind(f"Cannot load the model {name}: {error!r:.300}.") from error
