"""Counting tokens without a model's vocabulary."""

import re
from collections.abc import Sequence

from kappadex.projections.embed.embedder import Tokenizer
from kappadex.schema.specs import EmbedderSpec


class PatternTokenizer:
    """Each match is a token."""

    def __init__(self, pattern: str, passage_prefix: str = "", special_tokens: int = 0) -> None:
        self._pattern = re.compile(pattern)
        self.overhead_tokens = special_tokens + self.count([passage_prefix])[0]

    def count(self, texts: Sequence[str]) -> list[int]:
        return [len(self._pattern.findall(text)) for text in texts]

    def starts(self, text: str) -> list[int]:
        return [match.start() for match in self._pattern.finditer(text)]


def estimating_tokenizer(passage_prefix: str) -> Tokenizer:
    """Errs high on prose and code for the usual vocabularies, whose tokens cannot be known from here.

    A token is four lower-case letters, a run of white space, or any other character. Past the alphabets,
    an empty match before the character makes it two, as byte-level vocabularies need for Chinese.
    """
    pattern = r"(?=[\u0800-\U0010ffff])|[A-Z]?[a-z]{1,4}|\s{2,8}|\n|\S"
    return PatternTokenizer(pattern, passage_prefix, special_tokens=2)


def cut_query(spec: EmbedderSpec, tokenizer: Tokenizer, text: str) -> str:
    """The query with its prefix, cut to the window."""
    query = spec.query_prefix + text
    starts = tokenizer.starts(query)
    room = spec.window_tokens - tokenizer.overhead_tokens
    return query[: starts[room]] if 0 < room < len(starts) else query
