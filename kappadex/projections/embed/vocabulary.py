"""Counting tokens with a model's own tokenizer."""

from collections.abc import Sequence

import tokenizers


class ModelTokenizer:
    """Uses the batch calls even for one text: only they release the GIL."""

    def __init__(
        self, tokenizer: tokenizers.Tokenizer, passage_prefix: str, *, lower_case: bool = False
    ) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if lower_case:
            own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
            tokenizer.normalizer = tokenizers.normalizers.Sequence([tokenizers.normalizers.Lowercase(), *own])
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
