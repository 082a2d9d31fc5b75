"""Telling one remote model from another by its vector for a fixed text."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from kappadex.schema.errors import Outage
from kappadex.schema.specs import EmbedderSpec

PROBE_TEXT = "Kappadex probe 42: 索引"
_SAME_COSINE = 0.995  # servers' answers vary a little with their batch and hardware


def same_model(spec: EmbedderSpec, probe: ArrayLike) -> bool:
    return float(np.dot(spec.probe or (), probe)) >= _SAME_COSINE


def check_probe(spec: EmbedderSpec, probe: ArrayLike) -> None:
    if not same_model(spec, probe):
        raise Outage(
            f"The model behind the name {spec.model} has changed, so its vectors no longer fit the index.",
            hint="Bring the old model back, or run `kappadex rebuild`.",
        )


def pin_revision(spec: EmbedderSpec, known: Iterable[EmbedderSpec]) -> EmbedderSpec:
    """Put the probe into the fingerprint, or a new model under an old name would get the old one's cache."""
    for old in known:
        alike = old.probe and (old.model, old.dimension) == (spec.model, spec.dimension)
        if alike and same_model(old, spec.probe or ()):
            return spec.model_copy(update={"revision": old.revision, "probe": old.probe})
    return spec.model_copy(update={"revision": hashlib.sha256(repr(spec.probe).encode()).hexdigest()[:16]})
