"""A user's own chunker, held to the same promises as the built-in one."""

import operator
from collections.abc import Callable
from typing import Any

from kappadex.projections.chunking.chunk import Span
from kappadex.projections.embed.embedder import Tokenizer
from kappadex.projections.extract.extracted import Extracted
from kappadex.schema.errors import BadDocument, KappadexError
from kappadex.schema.specs import ChunkerSpec


def split_with_plugin(
    plugin: Callable[..., Any], spec: ChunkerSpec, document: Extracted, tokenizer: Tokenizer, budget: int
) -> list[Span]:
    body = document.text[document.body_start :]
    if not body.strip():
        return []

    def broken(what: str) -> BadDocument:
        return BadDocument(f"The chunker {spec.type} {what}.", hint="Fix it, then retry the document.")

    try:
        given = plugin(body, tokenizer, budget, **spec.options)
        spans = sorted({(operator.index(start), operator.index(end)) for start, end in given})
    except KappadexError:
        raise
    except Exception as error:
        # The message may quote the document, so only the type is told.
        raise broken(f"failed to give (start, end) pairs, with {type(error).__name__}") from error
    if not all(0 <= start <= end <= len(body) for start, end in spans):
        raise broken("gave a span outside the text")
    spans = [(start, end) for start, end in spans if body[start:end].strip()]
    covered, counted = 0, []
    for start, end in [*spans, (len(body), len(body))]:
        if body[covered:start].strip():
            raise broken(f"left out characters {covered:,} to {start:,}")
        if (tokens := tokenizer.count([body[start:end]])[0]) > budget:
            raise broken(f"gave a chunk of {tokens:,} tokens at character {start:,}; {budget:,} fit")
        covered = max(covered, end)
        counted.append((document.body_start + start, document.body_start + end, tokens))
    return counted[:-1]
