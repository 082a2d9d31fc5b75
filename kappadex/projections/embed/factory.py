"""From settings to a frozen spec, and from a spec to an embedder.

Each type is a module with `resolve(settings)` and `load(spec, settings)`, imported only when used.
"""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from kappadex.projections.embed.language import choose_model
from kappadex.schema.settings.embedder import FILE_TYPES, EmbedderSettings
from kappadex.schema.specs import EmbedderSpec

if TYPE_CHECKING:
    from kappadex.projections.embed.embedder import Embedder

MODULES = {
    "hash": "hashing",
    "onnx": "onnx_model",
    "openai": "remote",
    "sentence-transformers": "torch_model",
}


def resolve_embedder(
    settings: EmbedderSettings, sample: Iterable[str], known: Iterable[EmbedderSpec] = ()
) -> EmbedderSpec:
    """Pin everything that shapes the vectors.

    `sample` is the first documents' texts, read only if a model has to be chosen. `known` is the specs of
    earlier generations: a remote model whose answers vary a little keeps their fingerprint, and so the cache.
    """
    automatic = settings.model is None and settings.type in FILE_TYPES
    if automatic:
        settings = settings.model_copy(update={"model": choose_model(settings.type, sample)})
    spec: EmbedderSpec = _module(settings.type).resolve(settings)
    if spec.probe is not None:
        from kappadex.projections.embed.probe import pin_revision

        return pin_revision(spec, known)
    return spec.model_copy(update={"automatic": automatic})


def open_embedder(spec: EmbedderSpec, settings: EmbedderSettings) -> Embedder:
    """The spec alone decides the vectors. The settings, which may describe another model, set the pace."""
    embedder: Embedder = _module(spec.type).load(spec, settings)
    return embedder


def _module(embedder_type: str) -> ModuleType:
    return import_module(f"{__package__}.{MODULES.get(embedder_type, 'plugin')}")
