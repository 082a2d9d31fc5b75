"""Settings to a frozen spec, and a spec to a chunker."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kappadex.projections.chunking.chunk import Chunk, make_chunks
from kappadex.projections.extract.extracted import Extracted
from kappadex.schema.errors import BadInput, Refused
from kappadex.schema.plugins import load_plugin
from kappadex.schema.settings.chunking import ChunkerSettings
from kappadex.schema.specs import ChunkerSpec

if TYPE_CHECKING:
    from kappadex.projections.embed.embedder import Tokenizer

__all__ = ["Chunk", "Chunker", "open_chunker", "resolve_chunker"]

BUILT_IN = "structure"
VERSION = 1
_LEAST_TOKENS = 4

Chunker = Callable[[Extracted], list[Chunk]]


def resolve_chunker(settings: ChunkerSettings, window_tokens: int) -> ChunkerSpec:
    max_tokens = settings.max_tokens or window_tokens
    if max_tokens > window_tokens:
        raise BadInput(
            f"chunker.max_tokens is {max_tokens}, but the model reads only {window_tokens} tokens.",
            hint="Lower it, or leave it out.",
        )
    if settings.overlap_tokens > max_tokens // 2:
        raise BadInput(
            f"chunker.overlap_tokens is {settings.overlap_tokens}, over half of a chunk of {max_tokens}.",
            hint=f"Use {max_tokens // 2} or less.",
        )
    if settings.type == BUILT_IN and settings.options:
        raise BadInput(
            "chunker.options is only for your own chunker.", hint="Set chunker.type, or remove it."
        )
    if settings.type != BUILT_IN and settings.overlap_tokens:
        raise BadInput(
            "chunker.overlap_tokens is only for the built-in chunker.", hint="Use chunker.options."
        )
    return ChunkerSpec(
        type=settings.type,
        version=VERSION,
        max_tokens=max_tokens,
        overlap_tokens=settings.overlap_tokens,
        options=settings.options,
    )


def open_chunker(spec: ChunkerSpec, tokenizer: "Tokenizer") -> Chunker:
    """The chunker is safe for several threads, and raises BadDocument."""
    from kappadex.projections.chunking.plugin import split_with_plugin
    from kappadex.projections.chunking.structure import Splitter

    if spec.version != VERSION:
        raise Refused(
            f"The generation was cut by chunker version {spec.version}, and this kappadex has {VERSION}.",
            hint="Run `kappadex rebuild`.",
        )
    budget = spec.max_tokens - tokenizer.overhead_tokens
    if budget - spec.overlap_tokens < _LEAST_TOKENS:
        raise BadInput(
            f"The model's own {tokenizer.overhead_tokens} tokens and the overlap leave no room in a chunk.",
            hint="Raise chunker.max_tokens.",
        )
    if spec.type == BUILT_IN:
        splitter = Splitter(tokenizer, budget, spec.overlap_tokens)
        return lambda document: make_chunks(document, splitter.split(document))
    plugin = load_plugin(spec.type)
    return lambda document: make_chunks(
        document, split_with_plugin(plugin, spec, document, tokenizer, budget)
    )
