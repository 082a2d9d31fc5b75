"""What surrounds every call to a model, of any type: counting it, checking it and isolating a bad text."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from kappadex.projections.embed.embedder import Vector
from kappadex.schema.errors import BadDocument, Outage
from kappadex.telemetry.instruments import count_request

Encode = Callable[[Sequence[str]], ArrayLike]
"""One row a text. Raises BadDocument if the model rejects any of them."""


class Throttled(Outage):
    """The model's server asks for a slower pace."""


class Choked(Outage):
    """The model failed in a way that one text can cause, as well as an outage."""


def call(encode: Encode, texts: Sequence[str], dimension: int | None) -> list[Vector]:
    """One counted call, giving finite unit vectors. A dimension of None accepts any."""
    outcome = "error"
    try:
        vectors = _unit_vectors(encode(texts), len(texts), dimension)
        outcome = "ok"
        return vectors
    except Throttled:
        outcome = "throttled"
        raise
    finally:
        count_request(outcome)


def isolate(
    embed: Callable[[Sequence[str]], list[Vector]], texts: Sequence[str]
) -> list[Vector | BadDocument]:
    """Halve a rejected batch until each bad text is alone."""
    try:
        return list(embed(texts)) if texts else []
    except BadDocument as error:
        if len(texts) == 1:
            return [error]
    middle = len(texts) // 2
    return isolate(embed, texts[:middle]) + isolate(embed, texts[middle:])


def _unit_vectors(rows: ArrayLike, count: int, dimension: int | None) -> list[Vector]:
    hint = "Check the model, or run `kappadex rebuild` if it was replaced."
    try:
        matrix = np.asarray(rows, dtype=np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or len(matrix) != count:
        raise Outage("The embedder did not give one vector for each text.", hint=hint)
    if dimension not in (None, matrix.shape[1]):
        raise Outage(f"The embedder gave vectors of dimension {matrix.shape[1]}, not {dimension}.", hint=hint)
    norms = np.linalg.norm(matrix, axis=1, keepdims=True)
    if not (np.isfinite(norms).all() and norms.all()):
        raise Choked("The embedder gave a vector that is zero or not finite.", hint=hint)
    return [row.astype(np.float32) for row in matrix / norms]
