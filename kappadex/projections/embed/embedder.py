"""What every embedder promises."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kappadex.schema.errors import BadDocument
from kappadex.schema.specs import EmbedderSpec

Vector = NDArray[np.float32]


class Tokenizer(Protocol):
    """Counts as the model does, without truncation, special tokens or prefix. Safe for several threads."""

    overhead_tokens: int
    """What the special tokens and the passage prefix add to every chunk."""

    def count(self, texts: Sequence[str]) -> list[int]: ...

    def starts(self, text: str) -> list[int]:
        """The character at which each token starts."""


class Embedder(Protocol):
    """Gives finite unit vectors of the spec's dimension, or raises Outage. Safe for several threads."""

    spec: EmbedderSpec
    tokenizer: Tokenizer

    def embed_passages(self, texts: Sequence[str]) -> list[Vector | BadDocument]:
        """One result a text. A text that the model rejects gets the reason and harms no other."""

    def embed_query(self, text: str) -> Vector:
        """Never queues behind passages. A query past the window is cut to it."""

    def close(self) -> None: ...
