"""`hash`: vectors with no model, for tests and benchmarks. Texts that share words are near."""

import hashlib
import re
from collections.abc import Sequence
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from kappadex.projections.embed.embedder import Embedder
from kappadex.projections.embed.language import CJK
from kappadex.projections.embed.local import LocalEmbedder
from kappadex.projections.embed.tokens import PatternTokenizer
from kappadex.schema.settings.embedder import EmbedderSettings
from kappadex.schema.specs import EmbedderSpec

DIMENSION = 384
_WORD = re.compile(rf"[^\W{CJK}]{{1,24}}|[{CJK}]")
# A word lands in eight places, so that one collision does not make two words the same.
_MIXERS = np.frombuffer(hashlib.shake_128(b"kappadex").digest(64), dtype="<u8") | np.uint64(1)


def resolve(settings: EmbedderSettings) -> EmbedderSpec:
    return EmbedderSpec(type="hash", model="hash", revision="1", dimension=DIMENSION, window_tokens=256)


def load(spec: EmbedderSpec, settings: EmbedderSettings) -> Embedder:
    return LocalEmbedder(spec, PatternTokenizer(rf"{_WORD.pattern}|\S"), hash_texts, hash_texts)


def hash_texts(texts: Sequence[str]) -> list[NDArray[np.int64]]:
    """Whole numbers, so every platform agrees. Not of unit length."""
    return [_hash_text(text) for text in texts]


def _hash_text(text: str) -> NDArray[np.int64]:
    words = np.fromiter(map(crc32, map(str.encode, set(_WORD.findall(text.lower())))), dtype=np.uint64)
    places = ((words[:, None] * _MIXERS) >> np.uint64(40)).astype(np.int64) % (2 * DIMENSION)
    counts = np.bincount(places.ravel(), minlength=2 * DIMENSION)
    # A faint, always odd, trace of the exact text keeps every vector distinct and none zero.
    digest = hashlib.shake_128(text.encode(errors="surrogatepass")).digest(DIMENSION)
    trace = np.frombuffer(digest, dtype=np.int8) | np.int8(1)
    vector: NDArray[np.int64] = (counts[:DIMENSION] - counts[DIMENSION:]) * 8192 + trace
    return vector
