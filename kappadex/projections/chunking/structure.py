"""The built-in chunker: split at the best boundary until every piece fits, then join at the worst ones.

Any change here changes chunks: raise VERSION in factory.py.
"""

import hashlib
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kappadex.projections.chunking.boundaries import LEVEL_SHIFT, Level, rank_boundaries
from kappadex.projections.chunking.chunk import Span
from kappadex.projections.embed.embedder import Tokenizer
from kappadex.projections.extract.extracted import Extracted, Heading
from kappadex.schema.errors import BadDocument

# A long text is worked in blocks, which bounds the arrays and the tokenizer's memory.
_BLOCK_CHARACTERS = 1 << 16
# Some tokenizers read any long word as one unknown token, so tokens alone do not bound a chunk.
_CHARACTERS_PER_TOKEN = 32
_SHORT_CHARACTERS_PER_TOKEN = 5
# How far a count can move when a piece is cut out of its context between words.
_SLACK_TOKENS = 8
_REMEMBERED_BLOCKS = 4096
_VISIBLE = re.compile(r"\S")


class _Cuts(NamedTuple):
    """Of one block, counted from the start of its excerpt. They hold no text."""

    spans: NDArray[np.int32]
    last: int
    """Where its last chunk starts, without the overlap."""
    end: int


class Splitter:
    """Remembers the cuts of a long text's blocks, so that an edit costs only the blocks around it."""

    def __init__(self, tokenizer: Tokenizer, budget: int, overlap: int) -> None:
        self._tokenizer = tokenizer
        self._budget = budget - overlap
        self._overlap = overlap
        self._size = max(_BLOCK_CHARACTERS, 2 * _CHARACTERS_PER_TOKEN * budget)
        self._remembered: Callable[[bytes], list[_Cuts]] = lru_cache(_REMEMBERED_BLOCKS)(lambda digest: [])

    def split(self, document: Extracted) -> Iterator[Span]:
        """Spans of at most `budget` tokens, in order, that leave out only whitespace."""
        if whole := _as_one(document, self._tokenizer, self._budget):
            yield whole
            return
        position = previous = document.body_start
        while visible := _VISIBLE.search(document.text, position):
            first = visible.start()
            # The chunk before comes along, since an overlap reaches into it.
            origin = previous if self._overlap and first - previous < self._size else first
            window = _excerpt(document, origin, first + self._size + 1)
            known = (
                self._remembered(_digest(window, first - origin)) if len(document.text) > self._size else []
            )
            if not known:
                known.append(self._cut(window, first - origin))
            spans, last, end = known[0]
            yield from ((origin + start, origin + stop, tokens) for start, stop, tokens in spans.tolist())
            previous, position = origin + last, origin + end

    def _cut(self, window: Extracted, first: int) -> _Cuts:
        end = _block_end(window, first, self._size)
        block = _Block(window, end, self._tokenizer, self._budget)
        spans, before = [], 0
        for start, stop in pairwise(block.cuts(first, end)):
            stop = block.trim(start, stop)
            reach = block.reach_back(before, start, stop, self._overlap)
            spans.append((reach, stop, block.tokens(reach, stop)))
            before = start
        return _Cuts(np.array(spans, np.int32), before, end)


def _excerpt(document: Extracted, start: int, end: int) -> Extracted:
    """All that a block's cuts depend on."""
    low, high = (bisect_left(document.headings, edge, key=attrgetter("start")) for edge in (start, end))
    headings = [Heading(h.start - start, h.end - start, h.level, "") for h in document.headings[low:high]]
    pages = document.pages[bisect_left(document.pages, start) : bisect_left(document.pages, end)]
    return Extracted(document.text[start:end], headings=headings, pages=[page - start for page in pages])


def _digest(window: Extracted, first: int) -> bytes:
    outline = repr((first, window.headings, window.pages))
    return hashlib.sha256((outline + window.text).encode(errors="surrogatepass")).digest()


def _as_one(document: Extracted, tokenizer: Tokenizer, budget: int) -> Span | None:
    """A short record needs no ranks, which cost more than all else that is done with it."""
    text = document.text
    if len(text) > _SHORT_CHARACTERS_PER_TOKEN * budget or not (
        visible := _VISIBLE.search(text, document.body_start)
    ):
        return None
    start = visible.start()
    if any(heading.start > start for heading in document.headings) or any(
        page > start for page in document.pages
    ):
        return None
    (tokens,) = tokenizer.count([text[start:]])
    return (start, len(text.rstrip()), tokens) if tokens + _SLACK_TOKENS <= budget else None


def _block_end(document: Extracted, start: int, size: int) -> int:
    """The best boundary of a long stretch. That would be a cut anyway, so blocks leave little trace."""
    if start + size >= len(document.text):
        return len(document.text)
    low, high = start + size // 2, start + size * 7 // 8
    # A boundary's level depends on what comes before it, so ranking starts earlier.
    lead = size // 32
    ranks = rank_boundaries(document, low - lead, high, np.zeros(0, np.int64))[lead:]
    return low + int(ranks.argmax())


class _Block:
    """The start of a text, tokenised once."""

    def __init__(self, document: Extracted, end: int, tokenizer: Tokenizer, budget: int) -> None:
        self.text = document.text[:end]
        self.tokenizer = tokenizer
        self.budget = budget
        tokens = np.array(tokenizer.starts(self.text), np.int64).clip(max=end - 1)
        self.ranks = rank_boundaries(document, 0, end, tokens)
        self.tokens_before = np.concatenate([[0], np.bincount(tokens, minlength=end).cumsum()])

    def level(self, position: int) -> int:
        inside = 0 < position < len(self.text)
        return int(self.ranks[position]) >> LEVEL_SHIFT if inside else Level.PAGE

    def tokens(self, start: int, end: int) -> int:
        return int(self.tokens_before[end] - self.tokens_before[start])

    def advance(self, position: int, tokens: int) -> int:
        """The start of the token that lies `tokens` after `position`, or before it if negative."""
        found = self.tokens_before.searchsorted(self.tokens_before[position] + tokens, "right")
        return max(0, int(found) - 1)

    def trim(self, start: int, end: int) -> int:
        return start + len(self.text[start:end].rstrip())

    def fits(self, start: int, end: int, budget: int) -> bool:
        """Counts again only where the piece, read alone, might come out over the budget."""
        if self.tokens(start, end) > budget + _SLACK_TOKENS:
            return False
        stop = self.trim(start, end)
        tokens = self.tokens(start, stop)
        if tokens > budget or stop - start > _CHARACTERS_PER_TOKEN * budget:
            return False
        between_words = self.level(start) >= Level.WORD and self.level(end) >= Level.WORD
        if between_words and tokens + _SLACK_TOKENS <= budget:
            return True
        return self.tokenizer.count([self.text[start:stop]])[0] <= budget

    def best(self, low: int, high: int) -> int | None:
        """The first of the best boundaries from `low` up to `high`, if there is any."""
        if low >= high:
            return None
        position = low + int(self.ranks[low:high].argmax())
        return position if self.ranks[position] else None

    def cuts(self, start: int, end: int) -> list[int]:
        """Where each chunk starts, and then `end`."""
        sections = start + 1 + np.flatnonzero(self.ranks[start + 1 : end] >= Level.HEADING << LEVEL_SHIFT)
        cuts, ahead = [start], [end, *sections[::-1].tolist()]
        while ahead:
            if self.fits(cuts[-1], ahead[-1], self.budget):
                cuts.append(ahead.pop())
            elif cut := self.choose(cuts[-1], ahead[-1]):
                ahead.append(cut)
            elif self.tokenizer.count([self.text[cuts[-1]]])[0] <= self.budget:
                cuts.append(ahead.pop())  # one character, and whitespace that this tokenizer counts
            else:
                raise BadDocument("One character has more tokens than a chunk.", hint="Raise max_tokens.")
        return self.join(cuts)

    def choose(self, start: int, end: int) -> int | None:
        """The best boundary inside a piece that is too large, leaving no fragment at either side."""
        least = max(1, self.budget // 5)
        cut = self.best(max(start + 1, self.advance(start, least)), min(end, self.advance(end, -least) + 1))
        if cut is None or self.level(cut) == Level.CHARACTER:
            margin = min(least, (end - start) // 4)
            cut = self.best(start + 1 + margin, end - margin) or self.best(start + 1, end)
            if cut is None:
                return None
        # Repeated text ties everywhere. Fill the chunk, then, as far as needs no second count.
        reach = self.advance(start, self.budget - _SLACK_TOKENS)
        full = min(end, reach + 1, start + _CHARACTERS_PER_TOKEN * self.budget + 1)
        ties = np.flatnonzero(self.ranks[cut:full] == self.ranks[cut])
        return cut + int(ties[-1]) if len(ties) else cut

    def join(self, cuts: list[int]) -> list[int]:
        """Drop every cut that is not needed, worst first. Order by rank keeps the effect of an edit local."""
        left, right = dict(pairwise(reversed(cuts))), dict(pairwise(cuts))
        for cut in sorted(cuts[1:-1], key=self.ranks.item):
            start, end = left[cut], right[cut]
            if self.may_join(start, cut, end) and self.fits(start, end, self.budget):
                right[start], left[end] = end, start
                del right[cut]
        return [*right, cuts[-1]]

    def may_join(self, start: int, cut: int, end: int) -> bool:
        """Pages never join. Sections do only where one is short and the chunk starts with a whole one."""
        level = self.level(cut)
        if level < Level.HEADING or level == Level.PAGE:
            return level != Level.PAGE
        shorter = min(self.tokens(start, cut), self.tokens(cut, end))
        return self.level(start) >= Level.HEADING and shorter < self.budget // 3

    def reach_back(self, before: int, start: int, end: int, overlap: int) -> int:
        """Move `start` back by up to `overlap` tokens, to a word if one starts early enough."""
        if not overlap or self.level(start) >= Level.HEADING:
            return start
        low = max(before + 1, self.advance(start, -overlap))
        levels = self.ranks[low:start] >> LEVEL_SHIFT
        words = np.flatnonzero(levels[: len(levels) // 2 + 1] >= Level.WORD)
        candidates = low + np.concatenate([words, np.flatnonzero(levels >= Level.TOKEN)])
        return next((c for c in map(int, candidates) if self.fits(c, end, self.budget + overlap)), start)
