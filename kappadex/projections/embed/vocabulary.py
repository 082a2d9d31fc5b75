"""Counting tokens with a model's own tokenizer."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import tokenizers

_KNOWN_CHARACTERS = 400_000


class ModelTokenizer:
    """Uses the batch calls even for one text: only they release the GIL."""

    def __init__(self, tokenizer: tokenizers.Tokenizer, passage_prefix: str) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._tokenizer = tokenizer
        self._special_tokens: int = tokenizer.num_special_tokens_to_add(is_pair=False)
        self.overhead_tokens = self._special_tokens + self.count([passage_prefix])[0]

    def count(self, texts: Sequence[str]) -> list[int]:
        return [
            len(tokens) for tokens in self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        ]

    def starts(self, text: str) -> list[int]:
        return [
            start for start, _ in self._tokenizer.encode_batch([text], add_special_tokens=False)[0].offsets
        ]

    def ids(self, text: str, window_tokens: int) -> list[int]:
        """The model's input, with its special tokens."""
        tokens = self._tokenizer.encode_batch_fast([text], add_special_tokens=False)[0]
        tokens.truncate(window_tokens - self._special_tokens)
        ids: list[int] = self._tokenizer.post_process(tokens).ids
        return ids


class _Known(NamedTuple):
    """By word."""

    starts: dict[str, tuple[int, ...]]
    ids: dict[str, tuple[int, ...]]


class WordTokenizer(ModelTokenizer):
    """BERT's tokenizer reads each word by itself, so it need read none twice."""

    def __init__(self, tokenizer: tokenizers.Tokenizer, passage_prefix: str) -> None:
        self._known, self._characters = _Known({}, {}), 0
        super().__init__(tokenizer, passage_prefix)
        sample = tokenizer.encode("a")
        first = sample.sequence_ids.index(0)
        self._opening, self._closing = sample.ids[:first], sample.ids[first + sample.sequence_ids.count(0) :]

    def count(self, texts: Sequence[str]) -> list[int]:
        return [sum(map(len, map(known.ids.__getitem__, words))) for words, known in map(self._read, texts)]

    def starts(self, text: str) -> list[int]:
        words, known = self._read(text)
        inside = list(map(known.starts.__getitem__, words))
        spans = np.fromiter(map(len, words), np.int64) + 1
        before = np.repeat(spans.cumsum() - spans, np.fromiter(map(len, inside), np.int64))
        starts: list[int] = (before + np.fromiter(chain.from_iterable(inside), np.int64)).tolist()
        return starts

    def ids(self, text: str, window_tokens: int) -> list[int]:
        words, known = self._read(text)
        ids = list(chain.from_iterable(map(known.ids.__getitem__, words)))
        return self._opening + ids[: window_tokens - self._special_tokens] + self._closing

    def _read(self, text: str) -> tuple[list[str], _Known]:
        if self._characters > _KNOWN_CHARACTERS:
            self._known, self._characters = _Known({}, {}), 0
        words, known = text.replace("\n", " ").split(" "), self._known
        if new := list(set(words).difference(known.ids)):
            self._characters += sum(map(len, new))
            encoded = self._tokenizer.encode_batch(new, add_special_tokens=False)
            for word, tokens in zip(new, encoded, strict=True):
                known.starts[word] = tuple(start for start, _ in tokens.offsets)
                known.ids[word] = tuple(tokens.ids)  # last, since other threads go by it
        return words, known


def open_tokenizer(
    tokenizer: tokenizers.Tokenizer, passage_prefix: str, *, lower_case: bool = False
) -> ModelTokenizer:
    if lower_case:
        own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = tokenizers.normalizers.Sequence([tokenizers.normalizers.Lowercase(), *own])
    by_word = (
        isinstance(tokenizer.normalizer, tokenizers.normalizers.BertNormalizer)
        and isinstance(tokenizer.pre_tokenizer, tokenizers.pre_tokenizers.BertPreTokenizer)
        and all(
            len(added.content.split()) == 1 and not added.lstrip
            for added in tokenizer.get_added_tokens_decoder().values()
        )
    )
    return (WordTokenizer if by_word else ModelTokenizer)(tokenizer, passage_prefix)
