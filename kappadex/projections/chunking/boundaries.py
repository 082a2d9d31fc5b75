"""How good a place each character is for a chunk to start.

A rank is a level, then a hash of the text that follows. It depends on no distance from anything, so an
edit leaves the ranks elsewhere as they were. Any change here changes chunks: raise VERSION in factory.py.
"""

from bisect import bisect_left
from enum import IntEnum
from functools import cache
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from kappadex.projections.extract.extracted import Extracted

Integers = NDArray[np.int64]


class Level(IntEnum):
    CHARACTER = 1
    TOKEN = 2
    WORD = 3
    CLAUSE = 4
    WRAPPED_LINE = 5
    SENTENCE = 6
    LINE = 7
    PARAGRAPH = 8
    HEADING = 9  # of level 6; each level further out is one higher
    PAGE = 16


LEVEL_SHIFT = 57
# The short window decides, so few edits reach it. The longer ones settle text that starts alike.
HASH_WINDOWS = (16, 64, 512)
_HASH_BITS = LEVEL_SHIFT // len(HASH_WINDOWS)
_BASE = 0x9E3779B97F4A7C15

_SPACE, _LETTER, _STOP, _WIDE_STOP, _PAUSE, _WIDE_PAUSE, _CLOSER = range(1, 8)


@cache
def _kinds() -> NDArray[np.uint8]:
    """By code point. Spelled out, because Python's own classes change with its Unicode version."""
    kinds = np.zeros(0x110000, np.uint8)
    for first, last in ("AZ", "az", "\u00c0\u1fff", "\u3041\ud7ff"):
        kinds[ord(first) : ord(last) + 1] = _LETTER
    kinds[0x2000:0x200B] = _SPACE
    for kind, characters in (
        (_SPACE, " \t\n\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"),
        (_STOP, ".!?…؟।"),
        (_WIDE_STOP, "。！？｡"),
        (_PAUSE, ",;:"),
        (_WIDE_PAUSE, "，；：、"),
        (_CLOSER, "\"')]*_”’»）」』】》"),
    ):
        kinds[list(map(ord, characters))] = kind
    return kinds


def rank_boundaries(document: Extracted, start: int, end: int, tokens: Integers) -> Integers:
    """A rank for each character of the span, 0 for whitespace. `tokens` are starts within the span."""
    with_lookahead = document.text[start : end + HASH_WINDOWS[-1]]
    codes = np.frombuffer(with_lookahead.encode("utf-32-le", "surrogatepass"), "<u4")
    levels = _text_levels(codes[: end - start], tokens)
    _mark_outline(levels, document, start)
    return np.where(levels > 0, levels << LEVEL_SHIFT | _hashes(codes, end - start), 0)


def _text_levels(codes: NDArray[np.uint32], tokens: Integers) -> Integers:
    kinds = _kinds()[codes]
    levels: Integers = (kinds != _SPACE).astype(np.int64)
    visible = np.flatnonzero(levels)
    levels[tokens] *= Level.TOKEN
    kind = kinds[visible]
    # What each character follows, looking through closing quotes and brackets.
    ending = kind[np.maximum.accumulate(np.where(kind == _CLOSER, 0, np.arange(len(kind))))][:-1]
    kind = kind[1:]
    spaced = np.diff(visible) > 1
    breaks = np.diff(np.cumsum(codes == ord("\n"))[visible])
    opens = kind < _STOP
    pause = (ending == _PAUSE) | (ending == _WIDE_PAUSE)
    wrapped = (pause | (ending == _LETTER)) & (kind == _LETTER)
    found = levels[visible[1:]]
    found[spaced] = Level.WORD
    found[pause & spaced | (ending == _WIDE_PAUSE) & opens] = Level.CLAUSE
    found[(ending == _STOP) & spaced | (ending == _WIDE_STOP) & opens] = Level.SENTENCE
    found[(breaks == 1) & wrapped] = Level.WRAPPED_LINE
    found[(breaks == 1) & ~wrapped] = Level.LINE
    found[breaks > 1] = Level.PARAGRAPH
    levels[visible[1:]] = found
    return levels


def _mark_outline(levels: Integers, document: Extracted, start: int) -> None:
    visible = np.flatnonzero(levels)
    end = start + len(levels)

    def next_visible(position: int) -> int:
        index = visible.searchsorted(position - start)
        return int(visible[index]) if index < len(visible) else len(levels)

    low, high = (bisect_left(document.headings, edge, key=attrgetter("start")) for edge in (start, end))
    body = -1
    for heading in document.headings[low:high]:
        first = next_visible(heading.start)
        stacked, body = first == body, next_visible(heading.end)
        # A heading stays whole and with what follows it.
        levels[first : body + 1].clip(max=Level.TOKEN, out=levels[first : body + 1])
        levels[first : first + 1] = Level.WORD if stacked else Level.HEADING + 6 - min(heading.level, 6)
    for page in document.pages[bisect_left(document.pages, start) : bisect_left(document.pages, end)]:
        first = next_visible(page)
        levels[first : first + 1] = Level.PAGE


def _hashes(codes: NDArray[np.uint32], size: int) -> Integers:
    """Polynomial hashes modulo 2**64 of the windows that start at each of the first `size` characters."""
    padded = np.zeros(size + HASH_WINDOWS[-1], np.uint64)
    padded[: len(codes)] = codes
    powers = np.cumprod(np.full(len(padded), _BASE, np.uint64))
    inverses = np.cumprod(np.full(size, pow(_BASE, -1, 2**64), np.uint64))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(padded * powers)])
    hashes = np.zeros(size, np.uint64)
    for window in HASH_WINDOWS:
        value = (sums[window : window + size] - sums[:size]) * inverses
        mixed = (value ^ value >> 31) * np.uint64(_BASE)
        hashes = hashes << _HASH_BITS | mixed >> 64 - _HASH_BITS
    return hashes.astype(np.int64)
